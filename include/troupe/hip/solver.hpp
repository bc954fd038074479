#pragma once

/// @file
/// Opt-in: needs hipSOLVER's header. A program that calls `solver` links its own hipSOLVER.

#include "troupe/hip/detail/handle.hpp"

#include <hipsolver/hipsolver.h>

#include <string>

namespace troupe::hip {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(hipsolverStatus_t status, const char* call) {
  if (status != HIPSOLVER_STATUS_SUCCESS)
    detail::throw_gpu_status(call, "hipSOLVER status " + std::to_string(status),
                             status == HIPSOLVER_STATUS_ALLOC_FAILED,
                             status == HIPSOLVER_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::hip

namespace troupe::detail {

struct hip_solver_handle : hip_handle {
  hip_solver_handle() { hip::check(hipsolverCreate(&handle), "hipsolverCreate"); }
  ~hip_solver_handle() { hipsolverDestroy(handle); }

  void bind(hipStream_t stream) {
    hip::check(hipsolverSetStream(handle, stream), "hipsolverSetStream");
  }

  hipsolverHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's hipSOLVER handle, made on first use and bound to the stream. Use it only in this
/// task, on its thread. Pass `t.workspace(bytes)` to the calls that take a workspace. Throws as
/// `stream`, `check` and `task::resource` do.
inline hipsolverHandle_t solver(task& t) {
  return t.resource<detail::hip_solver_handle>().handle;
}

} // namespace troupe::hip
