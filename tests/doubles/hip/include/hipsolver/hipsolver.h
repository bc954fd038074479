#pragma once

// A test double: only what the tests need of hipSOLVER.

#include <hip/hip_runtime_api.h>

extern "C" {

using hipsolverHandle_t = void*;

enum hipsolverStatus_t {
  HIPSOLVER_STATUS_SUCCESS = 0,
  HIPSOLVER_STATUS_NOT_INITIALIZED = 1,
  HIPSOLVER_STATUS_ALLOC_FAILED = 2,
  HIPSOLVER_STATUS_INVALID_VALUE = 3,
  HIPSOLVER_STATUS_EXECUTION_FAILED = 5,
  HIPSOLVER_STATUS_NOT_SUPPORTED = 7,
};

hipsolverStatus_t hipsolverCreate(hipsolverHandle_t*);
hipsolverStatus_t hipsolverDestroy(hipsolverHandle_t);
hipsolverStatus_t hipsolverSetStream(hipsolverHandle_t, hipStream_t);
hipsolverStatus_t hipsolverGetStream(hipsolverHandle_t, hipStream_t*);
}
