#pragma once

/// @file
/// Opt-in: needs hipSPARSE's header. A program that calls `sparse` links its own hipSPARSE.

#include "troupe/hip/detail/handle.hpp"

#include <hipsparse/hipsparse.h>

#include <string>

namespace troupe::hip {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(hipsparseStatus_t status, const char* call) {
  if (status != HIPSPARSE_STATUS_SUCCESS)
    detail::throw_gpu_status(call, "hipSPARSE status " + std::to_string(status),
                             status == HIPSPARSE_STATUS_ALLOC_FAILED,
                             status == HIPSPARSE_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::hip

namespace troupe::detail {

struct hip_sparse_handle : hip_handle {
  hip_sparse_handle() { hip::check(hipsparseCreate(&handle), "hipsparseCreate"); }
  ~hip_sparse_handle() { hipsparseDestroy(handle); }

  void bind(hipStream_t stream) {
    hip::check(hipsparseSetStream(handle, stream), "hipsparseSetStream");
  }

  hipsparseHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's hipSPARSE handle, made on first use and bound to the stream. Use it only in this
/// task, on its thread. Pass `t.workspace(bytes)` as a buffer that serves one call. One that must
/// keep its contents between calls, as after an analysis step, is a `t.temporary` or a `buffer`.
/// Throws as `stream`, `check` and `task::resource` do.
inline hipsparseHandle_t sparse(task& t) {
  return t.resource<detail::hip_sparse_handle>().handle;
}

} // namespace troupe::hip
