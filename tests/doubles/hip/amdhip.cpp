// HIP's functions for devices, errors and memory, on the simulated machine. It has none for virtual
// memory.

#include "tests/doubles/hip/hip_call.hpp"

#include <cstdio>
#include <map>

using namespace troupe::sim;

namespace {

hipError_t read_last_error(const char* function, bool clear) {
  int error = hipSuccess;
  const outcome result = hip_call(function, [&](call& c) {
    error = c.last_error();
    if (clear)
      c.last_error() = hipSuccess;
  });
  return static_cast<hipError_t>(result.why == reason::none ? error : error_number(result));
}

/// Those of a gfx90a.
int attribute_of(hipDeviceAttribute_t wanted) {
  const std::map<hipDeviceAttribute_t, int> known{
      {hipDeviceAttributeComputeCapabilityMajor, 9},
      {hipDeviceAttributeComputeCapabilityMinor, 0},
      {hipDeviceAttributeMultiprocessorCount, 104},
      {hipDeviceAttributeMaxThreadsPerMultiProcessor, 2048},
      {hipDeviceAttributeMaxThreadsPerBlock, 1024},
      {hipDeviceAttributeMaxGridDimX, 2147483647},
      {hipDeviceAttributeMaxGridDimY, 65536},
      {hipDeviceAttributeMaxGridDimZ, 65535},
  };
  if (!known.contains(wanted))
    refuse("the simulator has no attribute " + std::to_string(wanted));
  return known.at(wanted);
}

} // namespace

// HIP's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

hipError_t hipDriverGetVersion(int* version) {
  return hip_runtime_call(__func__, [&](call&) { required(version) = HIP_VERSION; });
}

hipError_t hipRuntimeGetVersion(int* version) {
  return hip_runtime_call(__func__, [&](call& c) { required(version) = hip_version(c); });
}

const char* hipGetErrorName(hipError_t error) {
#define TROUPE_NAME(error)                                                                         \
  case error:                                                                                      \
    return #error
  switch (error) {
    TROUPE_NAME(hipSuccess);
    TROUPE_NAME(hipErrorInvalidValue);
    TROUPE_NAME(hipErrorOutOfMemory);
    TROUPE_NAME(hipErrorNotInitialized);
    TROUPE_NAME(hipErrorInvalidConfiguration);
    TROUPE_NAME(hipErrorNoDevice);
    TROUPE_NAME(hipErrorInvalidHandle);
    TROUPE_NAME(hipErrorIllegalAddress);
    TROUPE_NAME(hipErrorLaunchFailure);
    TROUPE_NAME(hipErrorStreamCaptureUnsupported);
    TROUPE_NAME(hipErrorStreamCaptureInvalidated);
  default:
    return "hipErrorUnknown";
  }
#undef TROUPE_NAME
}

hipError_t hipGetLastError() {
  return read_last_error(__func__, true);
}

hipError_t hipPeekAtLastError() {
  return read_last_error(__func__, false);
}

hipError_t hipGetDeviceCount(int* count) {
  return hip_runtime_call(__func__, [&](call& c) { required(count) = c.settings().device_count; });
}

hipError_t hipSetDevice(int device) {
  return hip_runtime_call(__func__, [&](call& c) { c.set_device(device); });
}

// Setting device 0 back is harmless here, unlike in CUDA.
hipError_t hipGetDevice(int* device) {
  return hip_runtime_call(__func__,
                          [&](call& c) { required(device) = c.chosen_device().value_or(0); });
}

hipError_t hipDeviceGetName(char* name, int room, hipDevice_t device) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.check_device(device);
    std::snprintf(&required(name), static_cast<size_t>(room), "Simulated AMD GPU");
  });
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.check_device(device);
    required(value) = attribute_of(attribute);
  });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.check_device(device);
    required(properties) = {};
    properties->multiProcessorCount = attribute_of(hipDeviceAttributeMultiprocessorCount);
  });
}

hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.check_device(device);
    c.check_device(peer);
    required(can) = c.settings().peer_access && device != peer ? 1 : 0;
  });
}

hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, 0);
    c.enable_peer(peer);
  });
}

hipError_t hipDeviceSynchronize() {
  return hip_runtime_call(__func__, [](call& c) { c.synchronize_device(); });
}

hipError_t hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  return hip_runtime_call(__func__, [&](call& c) {
    required(free_bytes) = c.free_bytes();
    required(total_bytes) = c.settings().memory_bytes;
  });
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  return hip_runtime_call(__func__, [&](call& c) {
    void*& result = required(pointer);
    result = pointer_to(c.allocate(memory_kind::device, bytes));
  });
}

hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned flags) {
  return hip_runtime_call(__func__, [&](call& c) {
    require_flags(flags, hipHostMallocPortable);
    void*& result = required(pointer);
    result = pointer_to(c.allocate(memory_kind::pinned, bytes, flags == hipHostMallocPortable));
  });
}

hipError_t hipFree(void* pointer) {
  return hip_runtime_call(__func__,
                          [&](call& c) { c.free(memory_kind::device, address_of(pointer)); });
}

hipError_t hipHostFree(void* pointer) {
  return hip_runtime_call(__func__,
                          [&](call& c) { c.free(memory_kind::pinned, address_of(pointer)); });
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) {
    if (kind != hipMemcpyDefault)
      refuse("the simulator only infers the direction of a copy");
    c.copy(simulated(stream), address_of(to), bytes_at(address_of(from), bytes));
  });
}

hipError_t hipMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                              size_t bytes, hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.copy_between(simulated(stream), address_of(to), to_device, bytes_at(address_of(from), bytes),
                   from_device);
  });
}

hipError_t hipMemsetAsync(void* to, int byte, size_t bytes, hipStream_t stream) {
  return hip_runtime_call(__func__, [&](call& c) {
    c.fill(simulated(stream), bytes_at(address_of(to), bytes), static_cast<unsigned char>(byte));
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
