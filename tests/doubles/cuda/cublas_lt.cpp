// cuBLASLt's handles, on the simulated machine.

#include "tests/doubles/cuda/cublas_status.hpp"

#include <cublasLt.h>

using namespace troupe::sim;

namespace {

constexpr auto lt_api = blas_calls(library::blas_lt);

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return lt_api.create(__func__, handle);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return lt_api.destroy(__func__, handle);
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return blas_status_name(status);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
