// The CUDA runtime's functions for devices, errors and memory, on the simulated machine.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/cuda/cuda_driver.hpp"
#include "tests/doubles/cuda/cuda_errors.hpp"

#include <cstdio>
#include <utility>

using namespace troupe::sim;

namespace {

constexpr const char* falsely_synchronous = "it uses the legacy stream, and may return early";

/// A broken installation and a lost device are reported for good, whatever the slot holds.
cudaError_t read_last_error(const char* function, bool clear) {
  int error = cudaSuccess;
  const outcome result = cuda_call(function, [&](call& c) {
    error = c.fault().value_or(c.last_error());
    if (clear)
      c.last_error() = cudaSuccess;
  });
  return result.why == reason::none ? static_cast<cudaError_t>(error) : cuda_error(result);
}

cudaMemcpyKind direction(const void* to, const void* from) {
  if (on_device(address_of(from)))
    return on_device(address_of(to)) ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return on_device(address_of(to)) ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

void copy(call& current, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
          void* stream) {
  if (bytes > 0 && kind != cudaMemcpyDefault && kind != direction(to, from))
    refuse("the direction of the copy does not match its pointers");
  current.copy(stream, address_of(to), bytes_at(address_of(from), bytes));
}

void require_cache_limit(cudaLimit limit) {
  if (limit != cudaLimitPersistingL2CacheSize)
    refuse("the simulator has no such limit");
}

cudaDeviceProp properties_of(const call& current, int device) {
  const auto get = [&](cudaDeviceAttr which) { return device_attribute(current, which, device); };
  cudaDeviceProp made{};
  std::snprintf(made.name, sizeof made.name, "%s", device_name);
  made.totalGlobalMem = current.settings().memory_bytes;
  made.pciBusID = get(cudaDevAttrPciBusId);
  made.major = get(cudaDevAttrComputeCapabilityMajor);
  made.minor = get(cudaDevAttrComputeCapabilityMinor);
  made.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  made.maxThreadsPerMultiProcessor = get(cudaDevAttrMaxThreadsPerMultiProcessor);
  made.maxThreadsPerBlock = get(cudaDevAttrMaxThreadsPerBlock);
  made.maxGridSize[0] = get(cudaDevAttrMaxGridDimX);
  made.maxGridSize[1] = get(cudaDevAttrMaxGridDimY);
  made.maxGridSize[2] = get(cudaDevAttrMaxGridDimZ);
  made.sharedMemPerBlock = static_cast<size_t>(get(cudaDevAttrMaxSharedMemoryPerBlock));
  made.maxThreadsDim[0] = get(cudaDevAttrMaxBlockDimX);
  made.maxThreadsDim[1] = get(cudaDevAttrMaxBlockDimY);
  made.maxThreadsDim[2] = get(cudaDevAttrMaxBlockDimZ);
  made.regsPerBlock = get(cudaDevAttrMaxRegistersPerBlock);
  made.regsPerMultiprocessor = get(cudaDevAttrMaxRegistersPerMultiprocessor);
  made.sharedMemPerBlockOptin = static_cast<size_t>(get(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  made.sharedMemPerMultiprocessor =
      static_cast<size_t>(get(cudaDevAttrMaxSharedMemoryPerMultiprocessor));
  made.maxBlocksPerMultiProcessor = get(cudaDevAttrMaxBlocksPerMultiprocessor);
  made.l2CacheSize = get(cudaDevAttrL2CacheSize);
  made.memoryBusWidth = get(cudaDevAttrGlobalMemoryBusWidth);
  made.warpSize = get(cudaDevAttrWarpSize);
  return made;
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaDriverGetVersion(int* version) {
  return cuda_error(
      call::perform(__func__, [&](call& c) { required(version) = c.settings().driver_version; }));
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return cuda_error(call::perform(__func__, [&](call&) { required(version) = CUDART_VERSION; }));
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* found) {
  return runtime_call(__func__, [&](call& c) {
    if (std::cmp_greater(version, c.settings().driver_version))
      fail(reason::invalid_value);
    entry_point entry = cuda_driver_function(&required(name), version);
    if (entry.function == nullptr && !c.strict()) // PyTorch insists on some that it seldom calls.
      entry.function = reinterpret_cast<void*>(+[] { return CUDA_ERROR_NOT_SUPPORTED; });
    required(function) = version >= entry.version ? entry.function : nullptr;
    const auto why_not = entry.function != nullptr ? cudaDriverEntryPointVersionNotSufficent
                                                   : cudaDriverEntryPointSymbolNotFound;
    if (found != nullptr)
      *found = *function != nullptr ? cudaDriverEntryPointSuccess : why_not;
  });
}

const char* cudaGetErrorName(cudaError_t error) {
  return runtime_error_name(error);
}

const char* cudaGetErrorString(cudaError_t error) {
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
  return runtime_call(__func__, [&](call& c) { required(device) = c.get_device(); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&](call& c) { required(properties) = properties_of(c, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call(__func__,
                      [&](call& c) { required(value) = device_attribute(c, attribute, device); });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int room, int device) {
  return runtime_call(__func__, [&](call& c) {
    std::snprintf(&required(text), static_cast<size_t>(room), "0000:%02x:00.0",
                  static_cast<unsigned>(device_attribute(c, cudaDevAttrPciBusId, device)));
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return runtime_call(__func__, [&](call& c) {
    c.check_device(device);
    c.check_device(peer);
    required(can) = c.settings().peer_access && device != peer ? 1 : 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return runtime_call(__func__, [&](call& c) {
    require_flags(flags, 0);
    c.enable_peer(peer);
  });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return runtime_call(__func__, [&](call& c) {
    require_cache_limit(limit);
    required(value) = c.cache_set_aside();
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return runtime_call(__func__, [&](call& c) {
    require_cache_limit(limit);
    c.set_cache_aside(value);
  });
}

cudaError_t cudaCtxResetPersistingL2Cache() {
  return runtime_call(__func__, [](call& c) { c.demote_cache(); });
}

cudaError_t cudaDeviceReset() {
  return runtime_call(__func__, [](call& c) {
    c.report("it would destroy what everyone else in the process holds on the device");
  });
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

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return runtime_call(__func__, [&](call& c) {
    require_flags(flags, cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined);
    void*& result = required(pointer);
    result =
        pointer_to(c.allocate(memory_kind::pinned, bytes, (flags & cudaHostAllocPortable) != 0));
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call(__func__, [&](call& c) { c.free(memory_kind::device, address_of(pointer)); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_call(__func__, [&](call& c) { c.free(memory_kind::pinned, address_of(pointer)); });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* pointer) {
  return runtime_call(__func__, [&](call& c) {
    required(found) = {};
    const auto device = c.owner(address_of(pointer));
    if (!device && (on_device(address_of(pointer)) || c.pageable(address_of(pointer))))
      return;
    found->type = device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    found->device = device.value_or(0);
    found->devicePointer = pointer_to(address_of(pointer));
    found->hostPointer = device ? nullptr : found->devicePointer;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) { copy(c, to, from, bytes, kind, stream); });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) {
    c.copy_between(stream, address_of(to), to_device, bytes_at(address_of(from), bytes),
                   from_device);
  });
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&](call& c) {
    c.fill(stream, bytes_at(address_of(to), bytes), static_cast<unsigned char>(byte));
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return runtime_call(__func__, [&](call& c) {
    if (c.strict())
      c.report(falsely_synchronous);
    copy(c, to, from, bytes, kind, legacy_stream());
    const bool from_pinned = !on_device(address_of(from)) && !c.pageable(address_of(from));
    if (!on_device(address_of(to)) || from_pinned)
      c.synchronize_stream(legacy_stream());
  });
}

cudaError_t cudaMemset(void* to, int byte, size_t bytes) {
  return runtime_call(__func__, [&](call& c) {
    if (c.strict())
      c.report(falsely_synchronous);
    c.fill(legacy_stream(), bytes_at(address_of(to), bytes), static_cast<unsigned char>(byte));
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
