// The handles of ROCm's libraries, on the simulated machine. They do no arithmetic.

#include "tests/doubles/hip/hip_call.hpp"
#include "tests/doubles/library_calls.hpp"

#include <hipblaslt/hipblaslt.h>
#include <hipsolver/hipsolver.h>
#include <hipsparse/hipsparse.h>
#include <miopen/miopen.h>
#include <rocblas/rocblas.h>

using namespace troupe::sim;

namespace {

template <class Status>
using calls = library_calls<Status, hip_call>;

constexpr calls<rocblas_status> blas{library::blas, rocblas_status_invalid_handle,
                                     rocblas_status_invalid_value, rocblas_status_internal_error,
                                     rocblas_status_memory_error};
constexpr calls<hipblasStatus_t> blas_lt{
    library::blas_lt, HIPBLAS_STATUS_NOT_INITIALIZED, HIPBLAS_STATUS_INVALID_VALUE,
    HIPBLAS_STATUS_EXECUTION_FAILED, HIPBLAS_STATUS_ALLOC_FAILED};
constexpr calls<miopenStatus_t> dnn{library::dnn, miopenStatusNotInitialized,
                                    miopenStatusInvalidValue, miopenStatusInternalError,
                                    miopenStatusAllocFailed};
constexpr calls<hipsolverStatus_t> solver{
    library::solver, HIPSOLVER_STATUS_NOT_INITIALIZED, HIPSOLVER_STATUS_INVALID_VALUE,
    HIPSOLVER_STATUS_EXECUTION_FAILED, HIPSOLVER_STATUS_ALLOC_FAILED};
constexpr calls<hipsparseStatus_t> sparse{
    library::sparse, HIPSPARSE_STATUS_NOT_INITIALIZED, HIPSPARSE_STATUS_INVALID_VALUE,
    HIPSPARSE_STATUS_EXECUTION_FAILED, HIPSPARSE_STATUS_ALLOC_FAILED};

} // namespace

// ROCm's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

rocblas_status rocblas_create_handle(rocblas_handle* handle) {
  return blas.create(__func__, handle);
}

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
  return blas.destroy(__func__, handle);
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) {
  return blas.set_stream(__func__, handle, stream);
}

rocblas_status rocblas_get_stream(rocblas_handle handle, hipStream_t* stream) {
  return blas.get_stream(__func__, handle, stream);
}

rocblas_status rocblas_set_math_mode(rocblas_handle handle, rocblas_math_mode mode) {
  return blas.perform(__func__, handle, [&](call& c) { c.math_mode(handle) = mode; });
}

rocblas_status rocblas_get_math_mode(rocblas_handle handle, rocblas_math_mode* mode) {
  return blas.perform(__func__, handle, [&](call& c) {
    required(mode) = static_cast<rocblas_math_mode>(c.math_mode(handle));
  });
}

rocblas_status rocblas_set_workspace(rocblas_handle handle, void* workspace, size_t bytes) {
  return blas.perform(__func__, handle, [&](call& c) {
    c.free_own_workspace(handle);
    c.set_workspace(handle, bytes_at(address_of(workspace), bytes));
  });
}

const char* rocblas_status_to_string(rocblas_status status) {
  return status == rocblas_status_memory_error ? "rocblas_status_memory_error" : "another status";
}

hipblasStatus_t hipblasLtCreate(hipblasLtHandle_t* handle) {
  return blas_lt.create(__func__, handle);
}

hipblasStatus_t hipblasLtDestroy(hipblasLtHandle_t handle) {
  return blas_lt.destroy(__func__, handle);
}

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
  return dnn.create(__func__, handle);
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) {
  return dnn.destroy(__func__, handle);
}

miopenStatus_t miopenSetStream(miopenHandle_t handle, hipStream_t stream) {
  return dnn.set_stream(__func__, handle, stream);
}

miopenStatus_t miopenGetStream(miopenHandle_t handle, hipStream_t* stream) {
  return dnn.get_stream(__func__, handle, stream);
}

const char* miopenGetErrorString(miopenStatus_t status) {
  return status == miopenStatusAllocFailed ? "miopenStatusAllocFailed" : "another status";
}

hipsolverStatus_t hipsolverCreate(hipsolverHandle_t* handle) {
  return solver.create(__func__, handle);
}

hipsolverStatus_t hipsolverDestroy(hipsolverHandle_t handle) {
  return solver.destroy(__func__, handle);
}

hipsolverStatus_t hipsolverSetStream(hipsolverHandle_t handle, hipStream_t stream) {
  return solver.set_stream(__func__, handle, stream);
}

hipsolverStatus_t hipsolverGetStream(hipsolverHandle_t handle, hipStream_t* stream) {
  return solver.get_stream(__func__, handle, stream);
}

hipsparseStatus_t hipsparseCreate(hipsparseHandle_t* handle) {
  return sparse.create(__func__, handle);
}

hipsparseStatus_t hipsparseDestroy(hipsparseHandle_t handle) {
  return sparse.destroy(__func__, handle);
}

hipsparseStatus_t hipsparseSetStream(hipsparseHandle_t handle, hipStream_t stream) {
  return sparse.set_stream(__func__, handle, stream);
}

hipsparseStatus_t hipsparseGetStream(hipsparseHandle_t handle, hipStream_t* stream) {
  return sparse.get_stream(__func__, handle, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
