#pragma once

#include "tests/doubles/gpu_call.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <functional>

namespace troupe::sim {

inline cudaError_t cuda_error(const outcome& result) {
  return static_cast<cudaError_t>(error_number(result));
}

/// Whether a context that has given this error gives it for good.
inline bool sticky(int code) {
  constexpr std::array codes{214, 220, 226, 700, 702, 710, 714, 715,
                             716, 717, 718, 719, 721, 810, 911, 999};
  return std::ranges::count(codes, code) > 0;
}

/// Fails unless the machine has a device, and a driver of this toolkit's major version or later.
inline void require_cuda(call& current) {
  if (current.settings().driver_version / 1000 < CUDART_VERSION / 1000)
    fail(reason::no_driver);
  current.initialize();
  if (current.settings().device_count == 0)
    fail(reason::no_device);
}

/// Performs a call that needs a working installation, as nearly all do.
inline outcome cuda_call(const char* function, const std::function<void(call&)>& body,
                         const void* exclusive = nullptr) {
  const auto checked = [&](call& current) {
    require_cuda(current);
    body(current);
  };
  outcome result = call::perform(function, checked, exclusive);
  if (result.why == reason::planned && sticky(result.code))
    call::lose_chosen_device(result.code);
  return result;
}

/// Performs a call of the runtime, and leaves its error, if any, for `cudaGetLastError`.
inline cudaError_t runtime_call(const char* function, const std::function<void(call&)>& body) {
  const cudaError_t error = cuda_error(cuda_call(function, body));
  if (error != cudaSuccess && error != cudaErrorNotReady)
    call::set_last_error(error);
  return error;
}

} // namespace troupe::sim
