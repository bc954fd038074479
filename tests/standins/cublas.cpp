// cuBLAS, on the simulated machine. Calls are counted under their names without "_v2".

#include "tests/sim/gemm.hpp"
#include "tests/standins/cuda_call.hpp"

#include <cublas_v2.h>

using namespace troupe::sim;

namespace {

cublasStatus_t blas_call(const char* function, const std::function<void(call&)>& body) {
  const outcome result = cuda_call(function, body);
  switch (result.why) {
  case reason::none:
    return CUBLAS_STATUS_SUCCESS;
  case reason::planned:
    return static_cast<cublasStatus_t>(result.code);
  case reason::invalid_value:
    return CUBLAS_STATUS_INVALID_VALUE;
  case reason::no_driver:
  case reason::no_device:
  case reason::invalid_handle:
    return CUBLAS_STATUS_NOT_INITIALIZED;
  default:
    return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

float host_scalar(const float* scalar) {
  if (on_device(address_of(scalar)))
    refuse("alpha and beta must be in host memory");
  return required(scalar);
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return blas_call("cublasCreate", [&](call& c) {
    cublasHandle_t& result = required(handle);
    result = static_cast<cublasHandle_t>(c.create_blas());
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return blas_call("cublasDestroy", [&](call& c) { c.destroy_blas(handle); });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return blas_call("cublasSetStream", [&](call& c) { c.bind_blas(handle, stream); });
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return blas_call("cublasGetStream", [&](call& c) {
    required(stream) = static_cast<cudaStream_t>(c.blas_stream(handle));
  });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t turn_a,
                           cublasOperation_t turn_b, int m, int n, int k, const float* alpha,
                           const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return blas_call("cublasSgemm", [&](call& current) {
    const matrix left{address_of(a), m, k, lda, turn_a != CUBLAS_OP_N};
    const matrix right{address_of(b), k, n, ldb, turn_b != CUBLAS_OP_N};
    const matrix result{address_of(c), m, n, ldc};
    launch_gemm(current, current.blas_stream(handle), host_scalar(alpha), left, right,
                host_scalar(beta), result);
  });
}

const char* cublasGetStatusName(cublasStatus_t status) {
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

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
