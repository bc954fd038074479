#pragma once

/// @file
/// Opt-in: needs hipBLASLt's header. A program that calls `blas_lt` links its own hipBLASLt.

#include "troupe/hip/detail/handle.hpp"

#include <hipblaslt/hipblaslt.h>

#include <string>

namespace troupe::hip {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(hipblasStatus_t status, const char* call) {
  if (status != HIPBLAS_STATUS_SUCCESS)
    detail::throw_gpu_status(call, "hipBLASLt status " + std::to_string(status),
                             status == HIPBLAS_STATUS_ALLOC_FAILED,
                             status == HIPBLAS_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::hip

namespace troupe::detail {

struct hip_blas_lt_handle : hip_handle {
  hip_blas_lt_handle() { hip::check(hipblasLtCreate(&handle), "hipblasLtCreate"); }
  ~hip_blas_lt_handle() { hipblasLtDestroy(handle); }

  void bind(hipStream_t /*stream*/) {}

  hipblasLtHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's hipBLASLt handle, made on first use. Use it only in this task, on its thread. It
/// holds neither stream nor workspace: pass `hip::stream(t)` and `t.workspace(bytes)` to each call.
/// Throws as `stream`, `check` and `task::resource` do.
inline hipblasLtHandle_t blas_lt(task& t) {
  return t.resource<detail::hip_blas_lt_handle>().handle;
}

} // namespace troupe::hip
