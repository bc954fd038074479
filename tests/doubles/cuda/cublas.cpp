// cuBLAS, on the simulated machine. Calls are counted under their names without "_v2".

#include "tests/doubles/cuda/cublas_status.hpp"
#include "tests/doubles/sim/gemm.hpp"

#include <cublas_v2.h>

using namespace troupe::sim;

namespace {

constexpr auto api = blas_calls(library::blas);

template <class T>
T& host_scalar(T* scalar) {
  if (on_device(address_of(scalar)))
    refuse("scalars must be in host memory");
  return required(scalar);
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return api.create("cublasCreate", handle);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return api.destroy("cublasDestroy", handle);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return api.set_stream("cublasSetStream", handle, stream);
}

cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return api.get_stream("cublasGetStream", handle, stream);
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return api.perform("cublasSetMathMode", handle, [&](call& c) { c.math_mode(handle) = mode; });
}

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return api.perform("cublasGetMathMode", handle, [&](call& c) {
    required(mode) = static_cast<cublasMath_t>(c.math_mode(handle));
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  return api.perform("cublasSetWorkspace", handle, [&](call& c) {
    c.set_workspace(handle, bytes_at(address_of(workspace), bytes));
  });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t turn_a,
                           cublasOperation_t turn_b, int m, int n, int k, const float* alpha,
                           const float* a, int lda, const float* b, int ldb, const float* beta,
                           float* c, int ldc) {
  return api.perform("cublasSgemm", handle, [&](call& current) {
    const matrix left{address_of(a), m, k, lda, turn_a != CUBLAS_OP_N};
    const matrix right{address_of(b), k, n, ldb, turn_b != CUBLAS_OP_N};
    const matrix result{address_of(c), m, n, ldc};
    launch_gemm(current, handle, host_scalar(alpha), left, right, host_scalar(beta), result);
  });
}

cublasStatus_t cublasSdot(cublasHandle_t handle, int n, const float* x, int step_x, const float* y,
                          int step_y, float* result) {
  return api.perform("cublasSdot", handle, [&](call& c) {
    float& sum = host_scalar(result);
    sum = compute_dot(c, handle, {address_of(x), 1, n, step_x}, {address_of(y), 1, n, step_y});
  });
}

const char* cublasGetStatusName(cublasStatus_t status) {
  return blas_status_name(status);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
