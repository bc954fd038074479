#pragma once

#include "troupe/cuda/stream.hpp"

#include <cublas_v2.h>

#include <string>

namespace troupe::detail {

/// cuBLAS and cuBLASLt share their statuses. Asking either for a name would make the other's users
/// link it too.
inline std::string blas_status_name(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_NOT_INITIALIZED:
    return "CUBLAS_STATUS_NOT_INITIALIZED";
  case CUBLAS_STATUS_ALLOC_FAILED:
    return "CUBLAS_STATUS_ALLOC_FAILED";
  case CUBLAS_STATUS_INVALID_VALUE:
    return "CUBLAS_STATUS_INVALID_VALUE";
  case CUBLAS_STATUS_ARCH_MISMATCH:
    return "CUBLAS_STATUS_ARCH_MISMATCH";
  case CUBLAS_STATUS_MAPPING_ERROR:
    return "CUBLAS_STATUS_MAPPING_ERROR";
  case CUBLAS_STATUS_EXECUTION_FAILED:
    return "CUBLAS_STATUS_EXECUTION_FAILED";
  case CUBLAS_STATUS_INTERNAL_ERROR:
    return "CUBLAS_STATUS_INTERNAL_ERROR";
  case CUBLAS_STATUS_NOT_SUPPORTED:
    return "CUBLAS_STATUS_NOT_SUPPORTED";
  default:
    return "cuBLAS status " + std::to_string(status);
  }
}

} // namespace troupe::detail

namespace troupe::cuda {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    detail::throw_gpu_status(call, detail::blas_status_name(status),
                             status == CUBLAS_STATUS_ALLOC_FAILED,
                             status == CUBLAS_STATUS_NOT_SUPPORTED);
}

} // namespace troupe::cuda
