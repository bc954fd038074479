// cuSOLVER's dense handles, on the simulated machine.

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/library_calls.hpp"

#include <cusolverDn.h>

using namespace troupe::sim;

namespace {

constexpr library_calls<cusolverStatus_t, cuda_call> api{
    library::solver, CUSOLVER_STATUS_NOT_INITIALIZED, CUSOLVER_STATUS_INVALID_VALUE,
    CUSOLVER_STATUS_EXECUTION_FAILED, CUSOLVER_STATUS_ALLOC_FAILED};

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  return api.create(__func__, handle);
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  return api.destroy(__func__, handle);
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  return api.set_stream(__func__, handle, stream);
}

cusolverStatus_t cusolverDnGetStream(cusolverDnHandle_t handle, cudaStream_t* stream) {
  return api.get_stream(__func__, handle, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
