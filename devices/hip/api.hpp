#pragma once

#include "devices/gpu/functions.hpp"

// Without this the header overloads hipMalloc and others, which then have no single type.
#define __HIP_DISABLE_CPP_FUNCTIONS__ // NOLINT(bugprone-reserved-identifier)
#include <hip/hip_runtime_api.h>

#include <string>

// Besides those in common with CUDA. Each has one name and one signature from ROCm 5.2 on, unlike
// hipGetDeviceProperties.
// clang-format off
#define TROUPE_HIP_FUNCTIONS(X) \
  X(hipDeviceGetAttribute)      \
  X(hipDeviceGetName)           \
  X(hipGetDevice)               \
  X(hipGetStreamDeviceId)
// clang-format on

namespace troupe::detail {

/// The HIP functions that troupe calls, found at run time so that nothing links against HIP.
struct hip_api {
  using stream = hipStream_t;
  using event = hipEvent_t;
  using capture = hipGraph_t;
  using graph = hipGraphExec_t;

  static constexpr unsigned portable = hipHostMallocPortable;
  static constexpr unsigned non_blocking = hipStreamNonBlocking;
  static constexpr auto any_direction = hipMemcpyDefault;
  static constexpr auto relaxed = hipStreamCaptureModeRelaxed;
  static constexpr auto not_capturing = hipStreamCaptureStatusNone;
  static constexpr auto implicit_capture = hipErrorStreamCaptureImplicit;
  static constexpr auto peer_already_enabled = hipErrorPeerAccessAlreadyEnabled;

  /// Opens `library`, or the usual one if that is empty, and counts the devices.
  /// Throws `no_such_device` with the reason if there are none.
  explicit hip_api(const std::string& library);

  /// Classifies a result, and clears an error from this thread's last-error slot.
  status check(hipError_t result, const char* call) const;

  int device_count = 0;

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TROUPE_DECLARE(ours, cuda, hip) named_function<decltype(&::hip)> ours{#hip};
  TROUPE_GPU_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE

#define TROUPE_DECLARE(name) named_function<decltype(&::name)> name{#name};
  TROUPE_HIP_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)
};

} // namespace troupe::detail
