// Names for the errors that the simulator gives, and for those that tests are likely to plan.

#include "tests/doubles/cuda/cuda_errors.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>

#define TROUPE_NAME(error)                                                                         \
  case error:                                                                                      \
    return #error

namespace troupe::sim {

const char* runtime_error_name(int code) {
  switch (code) {
    TROUPE_NAME(cudaSuccess);
    TROUPE_NAME(cudaErrorInvalidValue);
    TROUPE_NAME(cudaErrorMemoryAllocation);
    TROUPE_NAME(cudaErrorInitializationError);
    TROUPE_NAME(cudaErrorCudartUnloading);
    TROUPE_NAME(cudaErrorInvalidConfiguration);
    TROUPE_NAME(cudaErrorStubLibrary);
    TROUPE_NAME(cudaErrorInsufficientDriver);
    TROUPE_NAME(cudaErrorDevicesUnavailable);
    TROUPE_NAME(cudaErrorNoDevice);
    TROUPE_NAME(cudaErrorInvalidDevice);
    TROUPE_NAME(cudaErrorECCUncorrectable);
    TROUPE_NAME(cudaErrorInvalidResourceHandle);
    TROUPE_NAME(cudaErrorNotReady);
    TROUPE_NAME(cudaErrorIllegalAddress);
    TROUPE_NAME(cudaErrorLaunchOutOfResources);
    TROUPE_NAME(cudaErrorLaunchTimeout);
    TROUPE_NAME(cudaErrorAssert);
    TROUPE_NAME(cudaErrorIllegalInstruction);
    TROUPE_NAME(cudaErrorMisalignedAddress);
    TROUPE_NAME(cudaErrorLaunchFailure);
    TROUPE_NAME(cudaErrorNotPermitted);
    TROUPE_NAME(cudaErrorNotSupported);
    TROUPE_NAME(cudaErrorSystemDriverMismatch);
    TROUPE_NAME(cudaErrorDeviceUninitialized);
    TROUPE_NAME(cudaErrorIllegalState);
    TROUPE_NAME(cudaErrorPeerAccessAlreadyEnabled);
    TROUPE_NAME(cudaErrorStreamCaptureUnsupported);
    TROUPE_NAME(cudaErrorStreamCaptureInvalidated);
    TROUPE_NAME(cudaErrorStreamCaptureMerge);
    TROUPE_NAME(cudaErrorStreamCaptureUnmatched);
    TROUPE_NAME(cudaErrorStreamCaptureUnjoined);
    TROUPE_NAME(cudaErrorStreamCaptureIsolation);
    TROUPE_NAME(cudaErrorStreamCaptureImplicit);
    TROUPE_NAME(cudaErrorCapturedEvent);
    TROUPE_NAME(cudaErrorStreamCaptureWrongThread);
    TROUPE_NAME(cudaErrorUnknown);
  default:
    return "unrecognized error code";
  }
}

const char* driver_error_name(int code) {
  switch (code) {
    TROUPE_NAME(CUDA_SUCCESS);
    TROUPE_NAME(CUDA_ERROR_INVALID_VALUE);
    TROUPE_NAME(CUDA_ERROR_OUT_OF_MEMORY);
    TROUPE_NAME(CUDA_ERROR_NOT_INITIALIZED);
    TROUPE_NAME(CUDA_ERROR_DEINITIALIZED);
    TROUPE_NAME(CUDA_ERROR_NO_DEVICE);
    TROUPE_NAME(CUDA_ERROR_INVALID_DEVICE);
    TROUPE_NAME(CUDA_ERROR_ECC_UNCORRECTABLE);
    TROUPE_NAME(CUDA_ERROR_INVALID_HANDLE);
    TROUPE_NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    TROUPE_NAME(CUDA_ERROR_LAUNCH_TIMEOUT);
    TROUPE_NAME(CUDA_ERROR_ASSERT);
    TROUPE_NAME(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    TROUPE_NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
    TROUPE_NAME(CUDA_ERROR_LAUNCH_FAILED);
    TROUPE_NAME(CUDA_ERROR_NOT_PERMITTED);
    TROUPE_NAME(CUDA_ERROR_NOT_SUPPORTED);
    TROUPE_NAME(CUDA_ERROR_INVALID_CONTEXT);
    TROUPE_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TROUPE_NAME(CUDA_ERROR_UNKNOWN);
  default:
    return nullptr;
  }
}

} // namespace troupe::sim
