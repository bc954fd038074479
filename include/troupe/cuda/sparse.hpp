#pragma once

/// @file
/// Opt-in: needs cuSPARSE's header. A program that calls `sparse` links its own cuSPARSE.

#include "troupe/cuda/detail/handle.hpp"

#include <cusparse.h>

namespace troupe::cuda {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(cusparseStatus_t status, const char* call) {
  if (status != CUSPARSE_STATUS_SUCCESS)
    detail::throw_gpu_status(call, cusparseGetErrorName(status),
                             status == CUSPARSE_STATUS_ALLOC_FAILED,
                             status == CUSPARSE_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::cuda

namespace troupe::detail {

struct sparse_handle : cuda_handle {
  sparse_handle() { cuda::check(cusparseCreate(&handle), "cusparseCreate"); }
  ~sparse_handle() { cusparseDestroy(handle); }

  void bind(cudaStream_t stream) {
    cuda::check(cusparseSetStream(handle, stream), "cusparseSetStream");
  }

  cusparseHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's cuSPARSE handle, made on first use and bound to the stream. Use it only in this
/// task, on its thread. Pass `t.workspace(bytes)` as a buffer that serves one call. One that must
/// keep its contents between calls, as after an analysis step, is a `t.temporary` or a `buffer`.
/// Throws as `stream`, `check` and `task::resource` do.
inline cusparseHandle_t sparse(task& t) {
  return t.resource<detail::sparse_handle>().handle;
}

} // namespace troupe::cuda
