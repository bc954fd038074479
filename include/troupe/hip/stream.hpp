#pragma once

/// @file
/// Opt-in: needs HIP's header, and `__HIP_PLATFORM_AMD__` defined as hipcc and `hip::host` do.

#include "troupe/detail/gpu_handle.hpp"

#include <hip/hip_runtime_api.h>

namespace troupe::hip {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, unless `status` is a
/// success. It first clears the thread's last error, so a task that recovers does not fail.
/// Any thread may call this, and the overloads for the libraries' statuses.
inline void check(hipError_t status, const char* call) {
  if (status == hipSuccess)
    return;
  (void)hipGetLastError();
  detail::throw_gpu_status(call, hipGetErrorName(status), status == hipErrorOutOfMemory,
                           status == hipErrorNotSupported);
}

/// The stream to launch the task's kernels on. Like every handle in this namespace, it is valid
/// only on the task's thread, until the task returns. Throws `not_supported` on other devices. A
/// launch that HIP refuses fails the task, but before ROCm 7 any later call hides it.
inline hipStream_t stream(task& t) {
  return static_cast<hipStream_t>(detail::native_stream_on(device_kind::hip, "HIP", t));
}

} // namespace troupe::hip
