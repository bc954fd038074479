#pragma once

// A test double: only what the tests need of MIOpen.

#include <hip/hip_runtime_api.h>

extern "C" {

using miopenHandle_t = struct miopen_state*;

enum miopenStatus_t {
  miopenStatusSuccess = 0,
  miopenStatusNotInitialized = 1,
  miopenStatusInvalidValue = 2,
  miopenStatusAllocFailed = 4,
  miopenStatusInternalError = 5,
  miopenStatusNotImplemented = 6,
  miopenStatusUnsupportedOp = 8,
};

miopenStatus_t miopenCreate(miopenHandle_t*);
miopenStatus_t miopenDestroy(miopenHandle_t);
miopenStatus_t miopenSetStream(miopenHandle_t, hipStream_t);
miopenStatus_t miopenGetStream(miopenHandle_t, hipStream_t*);
const char* miopenGetErrorString(miopenStatus_t);
}
