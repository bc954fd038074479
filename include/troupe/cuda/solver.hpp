#pragma once

/// @file
/// Opt-in: needs cuSOLVER's header. A program that calls `solver` links its own cuSOLVER.

#include "troupe/cuda/detail/handle.hpp"

#include <cusolverDn.h>

#include <string>

namespace troupe::detail {

/// cuSOLVER has no function for this.
inline std::string solver_status_name(cusolverStatus_t status) {
  switch (status) {
  case CUSOLVER_STATUS_NOT_INITIALIZED:
    return "CUSOLVER_STATUS_NOT_INITIALIZED";
  case CUSOLVER_STATUS_ALLOC_FAILED:
    return "CUSOLVER_STATUS_ALLOC_FAILED";
  case CUSOLVER_STATUS_INVALID_VALUE:
    return "CUSOLVER_STATUS_INVALID_VALUE";
  case CUSOLVER_STATUS_ARCH_MISMATCH:
    return "CUSOLVER_STATUS_ARCH_MISMATCH";
  case CUSOLVER_STATUS_EXECUTION_FAILED:
    return "CUSOLVER_STATUS_EXECUTION_FAILED";
  case CUSOLVER_STATUS_INTERNAL_ERROR:
    return "CUSOLVER_STATUS_INTERNAL_ERROR";
  case CUSOLVER_STATUS_NOT_SUPPORTED:
    return "CUSOLVER_STATUS_NOT_SUPPORTED";
  default:
    return "cuSOLVER status " + std::to_string(status);
  }
}

} // namespace troupe::detail

namespace troupe::cuda {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(cusolverStatus_t status, const char* call) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    detail::throw_gpu_status(call, detail::solver_status_name(status),
                             status == CUSOLVER_STATUS_ALLOC_FAILED,
                             status == CUSOLVER_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::cuda

namespace troupe::detail {

struct solver_handle : cuda_handle {
  solver_handle() { cuda::check(cusolverDnCreate(&handle), "cusolverDnCreate"); }
  ~solver_handle() { cusolverDnDestroy(handle); }

  void bind(cudaStream_t stream) {
    cuda::check(cusolverDnSetStream(handle, stream), "cusolverDnSetStream");
  }

  cusolverDnHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's handle for cuSOLVER's dense routines, made on first use and bound to the stream.
/// Use it only in this task, on its thread. Pass `t.workspace(bytes)` to the calls that take a
/// workspace. Throws as `stream`, `check` and `task::resource` do.
inline cusolverDnHandle_t solver(task& t) {
  return t.resource<detail::solver_handle>().handle;
}

} // namespace troupe::cuda
