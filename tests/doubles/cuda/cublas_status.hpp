#pragma once

// The statuses that cuBLAS and cuBLASLt share.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/library_calls.hpp"

#include <cublas_v2.h>

namespace troupe::sim {

constexpr library_calls<cublasStatus_t, cuda_call> blas_calls(library kind) {
  return {kind, CUBLAS_STATUS_NOT_INITIALIZED, CUBLAS_STATUS_INVALID_VALUE,
          CUBLAS_STATUS_EXECUTION_FAILED, CUBLAS_STATUS_ALLOC_FAILED};
}

inline const char* blas_status_name(cublasStatus_t status) {
#define TROUPE_NAME(status)                                                                        \
  case status:                                                                                     \
    return #status
  switch (status) {
    TROUPE_NAME(CUBLAS_STATUS_SUCCESS);
    TROUPE_NAME(CUBLAS_STATUS_NOT_INITIALIZED);
    TROUPE_NAME(CUBLAS_STATUS_ALLOC_FAILED);
    TROUPE_NAME(CUBLAS_STATUS_INVALID_VALUE);
    TROUPE_NAME(CUBLAS_STATUS_ARCH_MISMATCH);
    TROUPE_NAME(CUBLAS_STATUS_MAPPING_ERROR);
    TROUPE_NAME(CUBLAS_STATUS_EXECUTION_FAILED);
    TROUPE_NAME(CUBLAS_STATUS_INTERNAL_ERROR);
    TROUPE_NAME(CUBLAS_STATUS_NOT_SUPPORTED);
    TROUPE_NAME(CUBLAS_STATUS_LICENSE_ERROR);
  }
#undef TROUPE_NAME
  return "<unknown>";
}

} // namespace troupe::sim
