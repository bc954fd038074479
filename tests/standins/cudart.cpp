// The CUDA runtime's functions, on the simulated machine.

#include "tests/standins/cuda_call.hpp"
#include "tests/standins/cuda_driver.hpp"
#include "tests/standins/cuda_errors.hpp"

#include <utility>

using namespace troupe::sim;

namespace {

/// Performs a call and leaves its error, if any, for `cudaGetLastError`.
cudaError_t runtime_call(const char* function, const std::function<void(call&)>& body) {
  const cudaError_t error = cuda_error(cuda_call(function, body));
  if (error != cudaSuccess && error != cudaErrorNotReady)
    call::last_error() = error;
  return error;
}

/// A broken installation and a lost device are reported for good, whatever the slot holds.
cudaError_t read_last_error(const char* function, bool clear) {
  int error = cudaSuccess;
  const outcome result = cuda_call(function, [&](call& c) {
    error = c.fault().value_or(call::last_error());
    if (clear)
      call::last_error() = cudaSuccess;
  });
  return result.why == reason::none ? static_cast<cudaError_t>(error) : cuda_error(result);
}

cudaMemcpyKind direction(const void* to, const void* from) {
  if (on_device(address_of(from)))
    return on_device(address_of(to)) ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return on_device(address_of(to)) ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaDriverGetVersion(int* version) {
  return cuda_error(
      call::perform(__func__, [&](call& c) { required(version) = c.settings().driver_version; }));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* found) {
  return runtime_call(__func__, [&](call& c) {
    if (std::cmp_greater(version, c.settings().driver_version))
      fail(reason::invalid_value);
    required(function) = cuda_driver_function(&required(name));
    if (found != nullptr)
      *found =
          *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

const char* cudaGetErrorName(cudaError_t error) {
  return runtime_error_name(error);
}

cudaError_t cudaGetLastError() {
  return read_last_error(__func__, true);
}

cudaError_t cudaPeekAtLastError() {
  return read_last_error(__func__, false);
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&](call& c) { required(count) = c.settings().device_count; });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&](call& c) { c.set_device(device); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&](call& c) { required(device) = c.chosen_device().value_or(0); });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [&](call& c) { c.synchronize_device(); });
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return runtime_call(__func__, [&](call& c) {
    required(free_bytes) = c.free_bytes();
    required(total_bytes) = c.settings().memory_bytes;
  });
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return runtime_call(__func__, [&](call& c) {
    void*& result = required(pointer);
    result = pointer_to(c.allocate(memory_kind::device, bytes));
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return runtime_call(__func__, [&](call& c) {
    void*& result = required(pointer);
    result = pointer_to(c.allocate(memory_kind::pinned, bytes));
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call(__func__, [&](call& c) { c.free(memory_kind::device, address_of(pointer)); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_call(__func__, [&](call& c) { c.free(memory_kind::pinned, address_of(pointer)); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return runtime_call(__func__, [&](call& c) {
    cudaStream_t& result = required(stream);
    result = static_cast<cudaStream_t>(c.create_stream());
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.destroy_stream(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.synchronize_stream(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return runtime_call(__func__, [&](call& c) { c.order_after(stream, event); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) {
    if (bytes > 0 && kind != cudaMemcpyDefault && kind != direction(to, from))
      refuse("the direction of the copy does not match its pointers");
    c.copy(stream, address_of(to), bytes_at(address_of(from), bytes));
  });
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) {
    c.fill(stream, bytes_at(address_of(to), bytes), static_cast<unsigned char>(byte));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return runtime_call(__func__, [&](call& c) {
    c.launch_on_host(stream, [run = &required(function), argument] { run(argument); });
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return runtime_call(__func__, [&](call& c) {
    cudaEvent_t& result = required(event);
    result = static_cast<cudaEvent_t>(c.create_event());
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.destroy_event(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { c.record(event, stream); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.query_event(event); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&](call& c) { c.synchronize_event(event); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
