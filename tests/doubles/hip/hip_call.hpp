#pragma once

#include "tests/doubles/gpu_call.hpp"

#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <array>
#include <functional>

namespace troupe::sim {

/// Performs a call that needs a GPU, as nearly all do. A missing driver looks like a missing GPU.
inline outcome hip_call(const char* function, const std::function<void(call&)>& body,
                        const void* exclusive = nullptr) {
  const auto checked = [&](call& current) {
    current.initialize();
    if (current.settings().driver_version == 0 || current.settings().device_count == 0)
      fail(reason::no_device);
    body(current);
  };
  constexpr std::array sticky{hipErrorECCNotCorrectable, hipErrorIllegalAddress,
                              hipErrorLaunchTimeOut, hipErrorAssert, hipErrorLaunchFailure};
  outcome result = call::perform(function, checked, exclusive);
  if (result.why == reason::planned && std::ranges::count(sticky, result.code) > 0)
    call::lose_chosen_device(result.code);
  return result;
}

/// Performs a call of the runtime. As before ROCm 7, even a success replaces the last error.
inline hipError_t hip_runtime_call(const char* function, const std::function<void(call&)>& body) {
  const int error = error_number(hip_call(function, body));
  call::set_last_error(error);
  return static_cast<hipError_t>(error);
}

inline int hip_version(const call& current) {
  return current.settings().hip_version != 0 ? current.settings().hip_version : HIP_VERSION;
}

/// The simulator's name for a stream. As in ROCm 5, null is the only one for the legacy stream.
inline void* simulated(hipStream_t stream) {
  if (stream == legacy_stream())
    refuse("this version has no hipStreamLegacy", reason::invalid_handle);
  return stream != nullptr ? stream : legacy_stream();
}

} // namespace troupe::sim
