#pragma once

// A test double: only what the tests need of hipSPARSE.

#include <hip/hip_runtime_api.h>

extern "C" {

using hipsparseHandle_t = void*;

enum hipsparseStatus_t {
  HIPSPARSE_STATUS_SUCCESS = 0,
  HIPSPARSE_STATUS_NOT_INITIALIZED = 1,
  HIPSPARSE_STATUS_ALLOC_FAILED = 2,
  HIPSPARSE_STATUS_INVALID_VALUE = 3,
  HIPSPARSE_STATUS_EXECUTION_FAILED = 6,
  HIPSPARSE_STATUS_NOT_SUPPORTED = 10,
};

hipsparseStatus_t hipsparseCreate(hipsparseHandle_t*);
hipsparseStatus_t hipsparseDestroy(hipsparseHandle_t);
hipsparseStatus_t hipsparseSetStream(hipsparseHandle_t, hipStream_t);
hipsparseStatus_t hipsparseGetStream(hipsparseHandle_t, hipStream_t*);
}
