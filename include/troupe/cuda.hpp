#pragma once

// Opt-in: needs the CUDA Toolkit's headers. A program that calls `blas` links its own cuBLAS.

#include "troupe/error.hpp"
#include "troupe/task.hpp"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <string>

namespace troupe::cuda {

/// The stream to launch the task's kernels on. Throws `not_supported` on other devices.
inline cudaStream_t stream(task& t) {
  if (t.place().kind != device_kind::cuda)
    throw error{errc::not_supported,
                "a CUDA stream is needed, but this task runs on " + to_string(t.place())};
  return static_cast<cudaStream_t>(t.native_stream());
}

/// Throws `out_of_memory` or `driver_failed`, naming `call`, unless `status` is a success.
inline void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw error{status == CUBLAS_STATUS_ALLOC_FAILED ? errc::out_of_memory : errc::driver_failed,
                std::string{call} + ": " + cublasGetStatusName(status)};
}

} // namespace troupe::cuda

template <>
struct troupe::resource_traits<cublasHandle_t> {
  static cublasHandle_t create(task& first_user) {
    cuda::stream(first_user); // Refuses other devices before cuBLAS can pick one of its own.
    cublasHandle_t handle = nullptr;
    cuda::check(cublasCreate(&handle), "cublasCreate");
    return handle;
  }

  static void bind(cublasHandle_t handle, void* native_stream) {
    cuda::check(cublasSetStream(handle, static_cast<cudaStream_t>(native_stream)),
                "cublasSetStream");
  }

  static void destroy(cublasHandle_t handle) noexcept { cublasDestroy(handle); }
};

namespace troupe::cuda {

/// The stream's cuBLAS handle, made on first use and bound to the stream. Lent for this task.
inline cublasHandle_t blas(task& t) {
  return t.resource<cublasHandle_t>();
}

} // namespace troupe::cuda
