// cuDNN's handles, on the simulated machine.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/library_calls.hpp"

#include <cudnn.h>

using namespace troupe::sim;

namespace {

// It does not say that it is out of memory, so that a test sees a library that keeps that to
// itself.
constexpr library_calls<cudnnStatus_t, cuda_call> api{
    library::dnn, CUDNN_STATUS_NOT_INITIALIZED, CUDNN_STATUS_BAD_PARAM,
    CUDNN_STATUS_EXECUTION_FAILED, CUDNN_STATUS_INTERNAL_ERROR};

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return api.create(__func__, handle);
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return api.destroy(__func__, handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return api.set_stream(__func__, handle, stream);
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t handle, cudaStream_t* stream) {
  return api.get_stream(__func__, handle, stream);
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
#define TROUPE_NAME(status)                                                                        \
  case status:                                                                                     \
    return #status
  switch (status) {
    TROUPE_NAME(CUDNN_STATUS_SUCCESS);
    TROUPE_NAME(CUDNN_STATUS_NOT_INITIALIZED);
    TROUPE_NAME(CUDNN_STATUS_LICENSE_ERROR);
    TROUPE_NAME(CUDNN_STATUS_BAD_PARAM);
    TROUPE_NAME(CUDNN_STATUS_NOT_SUPPORTED);
    TROUPE_NAME(CUDNN_STATUS_INTERNAL_ERROR);
    TROUPE_NAME(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED);
    TROUPE_NAME(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
    TROUPE_NAME(CUDNN_STATUS_EXECUTION_FAILED);
  default:
    return "CUDNN_UNKNOWN_STATUS";
  }
#undef TROUPE_NAME
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
