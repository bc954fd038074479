// cuSPARSE's handles, on the simulated machine.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/library_calls.hpp"

#include <cusparse.h>

using namespace troupe::sim;

namespace {

constexpr library_calls<cusparseStatus_t, cuda_call> api{
    library::sparse, CUSPARSE_STATUS_NOT_INITIALIZED, CUSPARSE_STATUS_INVALID_VALUE,
    CUSPARSE_STATUS_EXECUTION_FAILED, CUSPARSE_STATUS_ALLOC_FAILED};

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  return api.create(__func__, handle);
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  return api.destroy(__func__, handle);
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  return api.set_stream(__func__, handle, stream);
}

cusparseStatus_t cusparseGetStream(cusparseHandle_t handle, cudaStream_t* stream) {
  return api.get_stream(__func__, handle, stream);
}

const char* cusparseGetErrorName(cusparseStatus_t status) {
#define TROUPE_NAME(status)                                                                        \
  case status:                                                                                     \
    return #status
  switch (status) {
    TROUPE_NAME(CUSPARSE_STATUS_SUCCESS);
    TROUPE_NAME(CUSPARSE_STATUS_NOT_INITIALIZED);
    TROUPE_NAME(CUSPARSE_STATUS_ALLOC_FAILED);
    TROUPE_NAME(CUSPARSE_STATUS_INVALID_VALUE);
    TROUPE_NAME(CUSPARSE_STATUS_ARCH_MISMATCH);
    TROUPE_NAME(CUSPARSE_STATUS_MAPPING_ERROR);
    TROUPE_NAME(CUSPARSE_STATUS_EXECUTION_FAILED);
    TROUPE_NAME(CUSPARSE_STATUS_INTERNAL_ERROR);
    TROUPE_NAME(CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED);
    TROUPE_NAME(CUSPARSE_STATUS_ZERO_PIVOT);
    TROUPE_NAME(CUSPARSE_STATUS_NOT_SUPPORTED);
    TROUPE_NAME(CUSPARSE_STATUS_INSUFFICIENT_RESOURCES);
  default:
    return "unrecognized error code";
  }
#undef TROUPE_NAME
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
