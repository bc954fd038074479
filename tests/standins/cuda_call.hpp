#pragma once

#include "tests/sim/call.hpp"

#include <cuda_runtime_api.h>

#include <functional>

namespace troupe::sim {

/// The runtime and the driver give these errors the same numbers.
inline cudaError_t cuda_error(const outcome& result) {
  switch (result.why) {
  case reason::none:
    return cudaSuccess;
  case reason::invalid_value:
    return cudaErrorInvalidValue;
  case reason::invalid_device:
    return cudaErrorInvalidDevice;
  case reason::invalid_handle:
    return cudaErrorInvalidResourceHandle;
  case reason::out_of_memory:
    return cudaErrorMemoryAllocation;
  case reason::no_driver:
    return cudaErrorInsufficientDriver;
  case reason::no_device:
    return cudaErrorNoDevice;
  case reason::not_ready:
    return cudaErrorNotReady;
  case reason::not_permitted:
    return cudaErrorNotPermitted;
  case reason::not_supported:
    return cudaErrorNotSupported;
  case reason::lost:
  case reason::planned:
    break;
  }
  return static_cast<cudaError_t>(result.code);
}

/// Fails unless the machine has a device, and a driver of this toolkit's major version or later.
inline void require_cuda(const call& current) {
  if (current.settings().driver_version / 1000 < CUDART_VERSION / 1000)
    fail(reason::no_driver);
  if (current.settings().device_count == 0)
    fail(reason::no_device);
}

/// Performs a call that needs a working installation, as nearly all do.
inline outcome cuda_call(const char* function, const std::function<void(call&)>& body) {
  return call::perform(function, [&](call& current) {
    require_cuda(current);
    body(current);
  });
}

/// What a pointer argument points to. Refuses null.
template <class T>
T& required(T* argument) {
  if (argument == nullptr)
    refuse("a required argument is null");
  return *argument;
}

} // namespace troupe::sim
