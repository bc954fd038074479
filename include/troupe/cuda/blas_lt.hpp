#pragma once

/// @file
/// Opt-in: needs cuBLASLt's header. A program that calls `blas_lt` links its own cuBLASLt.

#include "troupe/cuda/detail/blas_status.hpp"
#include "troupe/cuda/detail/handle.hpp"

#include <cublasLt.h>

namespace troupe::detail {

struct blas_lt_handle : cuda_handle {
  blas_lt_handle() { cuda::check(cublasLtCreate(&handle), "cublasLtCreate"); }
  ~blas_lt_handle() { cublasLtDestroy(handle); }

  void bind(cudaStream_t /*stream*/) {}

  cublasLtHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's cuBLASLt handle, made on first use. Use it only in this task, on its thread. It
/// holds neither stream nor workspace: pass `cuda::stream(t)` and `t.workspace(bytes)` to each
/// call. Throws as `stream`, `check` and `task::resource` do.
inline cublasLtHandle_t blas_lt(task& t) {
  return t.resource<detail::blas_lt_handle>().handle;
}

} // namespace troupe::cuda
