// The other matrix products that PyTorch calls. Each declares the memory that it would touch, so
// that the simulator checks its order and its reach, and leaves garbage in its result.

#include "tests/doubles/cuda/cublas_status.hpp"

#include <cublasLt.h>

#include <cstdint>
#include <cstring>

namespace sim = troupe::sim;
using namespace sim;

/// A batch of column-major matrices. cuBLASLt's layouts are these too.
struct operand_layout {
  /// From the first element to the last, with any gaps.
  [[nodiscard]] range at(const void* first) const {
    if (rows == 0 || columns == 0 || batches == 0)
      return {};
    const std::int64_t elements = (batches - 1) * batch_stride + (columns - 1) * stride + rows;
    const std::size_t size = type == CUDA_R_64F                          ? 8
                             : type == CUDA_R_32F || type == CUDA_R_32I  ? 4
                             : type == CUDA_R_16F || type == CUDA_R_16BF ? 2
                                                                         : 1;
    return bytes_at(address_of(first), static_cast<std::size_t>(elements) * size);
  }

  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
  std::int32_t batches = 1;
  std::int64_t batch_stride = 0;
};

namespace {

constexpr auto blas = blas_calls(library::blas);

operand_layout stored(cublasOperation_t turn, operand_layout as_used) {
  if (turn != CUBLAS_OP_N)
    std::swap(as_used.rows, as_used.columns);
  return as_used;
}

std::vector<sim::access> touches_of(range a, range b, range result) {
  return {{sim::access::reads, a}, {sim::access::reads, b}, {sim::access::writes, result}};
}

kernel spoil(range result) {
  return [result](contents& bytes) { bytes.discard(result); };
}

cublasStatus_t product(const char* function, cublasHandle_t handle, range a, range b, range c) {
  return blas.perform(function, handle, [&](call& current) {
    current.launch_blas(handle, touches_of(a, b, c), spoil(c));
  });
}

operand_layout& layout_of(cublasLtMatrixLayout_t handle) {
  return *reinterpret_cast<operand_layout*>(handle);
}

/// For descriptions and preferences, whose contents do not matter here.
template <class Handle>
cublasStatus_t give_blank(Handle* handle) {
  static std::remove_pointer_t<Handle> blank{};
  *handle = &blank;
  return CUBLAS_STATUS_SUCCESS;
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t turn_a,
                                          cublasOperation_t turn_b, int m, int n, int k,
                                          const void*, const void* a, cudaDataType type_a, int lda,
                                          long long step_a, const void* b, cudaDataType type_b,
                                          int ldb, long long step_b, const void*, void* c,
                                          cudaDataType type_c, int ldc, long long step_c,
                                          int batches, cublasComputeType_t, cublasGemmAlgo_t) {
  return product("cublasGemm", handle, stored(turn_a, {type_a, m, k, lda, batches, step_a}).at(a),
                 stored(turn_b, {type_b, k, n, ldb, batches, step_b}).at(b),
                 operand_layout{type_c, m, n, ldc, batches, step_c}.at(c));
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t turn_a,
                            cublasOperation_t turn_b, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType type_a, int lda, const void* b,
                            cudaDataType type_b, int ldb, const void* beta, void* c,
                            cudaDataType type_c, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, turn_a, turn_b, m, n, k, alpha, a, type_a, lda, 0, b,
                                    type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t turn_a,
                                         cublasOperation_t turn_b, int m, int n, int k,
                                         const float* alpha, const float* a, int lda,
                                         long long step_a, const float* b, int ldb,
                                         long long step_b, const float* beta, float* c, int ldc,
                                         long long step_c, int batches) {
  return cublasGemmStridedBatchedEx(handle, turn_a, turn_b, m, n, k, alpha, a, CUDA_R_32F, lda,
                                    step_a, b, CUDA_R_32F, ldb, step_b, beta, c, CUDA_R_32F, ldc,
                                    step_c, batches, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

cublasStatus_t cublasSgemv(cublasHandle_t handle, cublasOperation_t turn, int m, int n,
                           const float*, const float* a, int lda, const float* x, int step_x,
                           const float*, float* y, int step_y) {
  const bool turned = turn != CUBLAS_OP_N;
  return product("cublasSgemv", handle, operand_layout{CUDA_R_32F, m, n, lda}.at(a),
                 operand_layout{CUDA_R_32F, 1, turned ? m : n, step_x}.at(x),
                 operand_layout{CUDA_R_32F, 1, turned ? n : m, step_y}.at(y));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t stride) {
  *layout = reinterpret_cast<cublasLtMatrixLayout_t>(new operand_layout{
      type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), stride});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t) {
  operand_layout& own = layout_of(layout);
  if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    std::memcpy(&own.batches, value, sizeof own.batches);
  else if (attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    std::memcpy(&own.batch_stride, value, sizeof own.batch_stride);
  else
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete &layout_of(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t,
                                        cudaDataType_t) {
  return give_blank(made);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t,
                                              const void*, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return give_blank(made);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, size_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  *results = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

// The handle is not looked at, since PyTorch passes one of cuBLAS's, as NVIDIA allows.
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void* a,
                              cublasLtMatrixLayout_t layout_a, const void* b,
                              cublasLtMatrixLayout_t layout_b, const void*, const void*,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t layout_d,
                              const cublasLtMatmulAlgo_t*, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  return blas_calls(library::blas_lt).perform(__func__, nullptr, [&](call& current) {
    const range result = layout_of(layout_d).at(d);
    auto touches = touches_of(layout_of(layout_a).at(a), layout_of(layout_b).at(b), result);
    touches.push_back({sim::access::writes, bytes_at(address_of(workspace), workspace_bytes)});
    current.launch(stream, std::move(touches), spoil(result));
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
