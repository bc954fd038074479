#include "tests/doubles/cuda/tests/fixture.hpp"

#include <cublas_v2.h>

#include <limits>

namespace troupe::sim {
namespace {

using floats = std::vector<float>;

class blas : public fixture {
protected:
  void SetUp() override {
    start();
    EXPECT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(cublasSetStream(handle, first), CUBLAS_STATUS_SUCCESS);
  }

  float* upload(const floats& values) {
    void* block = allocate(values.size() * sizeof(float));
    copy(first, block, values.data(), values.size() * sizeof(float));
    finish(first);
    return static_cast<float*>(block);
  }

  floats read(const float* block, std::size_t count) {
    floats values(count);
    copy(first, values.data(), block, count * sizeof(float));
    finish(first);
    return values;
  }

  /// `*c = *a * *a`.
  cublasStatus_t square(const float* a, float* c) {
    return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, a, 1, a, 1, &zero, c, 1);
  }

  static constexpr float zero = 0;
  static constexpr float one = 1;
  static constexpr float two = 2;
  cublasHandle_t handle = nullptr;
};

TEST_F(blas, multiplies_and_ignores_a_stale_result) {
  const float* a = upload({1, 4, 2, 5, 3, 6});
  const float* b = upload({7, 9, 11, 8, 10, 12});
  float* c = upload(floats(4, std::numeric_limits<float>::quiet_NaN()));
  EXPECT_EQ(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 2, b, 3, &zero, c, 2),
            CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(read(c, 4), (floats{58, 139, 64, 154}));
}

TEST_F(blas, transposes_scales_and_leaves_the_gaps_alone) {
  const float* a = upload({1, 2, 3, -1, 4, 5, 6});
  const float* b = upload({7, 8, 9, 10, 11, 12});
  float* c = upload({1, 2, -1, 3, 4});
  EXPECT_EQ(cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, 3, &two, a, 4, b, 2, &one, c, 3),
            CUBLAS_STATUS_SUCCESS);
  fill(second, c + 2, sizeof(float));
  finish(second);
  EXPECT_EQ(read(c, 5), (floats{117, 280, 0, 131, 312}));
}

TEST_F(blas, declares_what_it_reads_and_writes) {
  float* a = upload({3});
  float* c = upload({0});
  EXPECT_EQ(square(a, c), CUBLAS_STATUS_SUCCESS);
  fill(second, a, sizeof(float));
  expect_report("not ordered after cublasSgemm on stream 0, which reads");
  copy(second, a, c, sizeof(float));
  expect_report("not ordered after cublasSgemm on stream 0, which writes");
}

TEST_F(blas, reports_misused_handles) {
  float* a = upload({3});
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_NE(square(a, a), CUBLAS_STATUS_SUCCESS);
  expect_report("the handle is on device 0, but device 1 is current");
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_EQ(cublasDestroy(handle), CUBLAS_STATUS_SUCCESS);
  EXPECT_NE(square(a, a), CUBLAS_STATUS_SUCCESS);
  expect_report("the handle is destroyed");
}

TEST_F(blas, fails_as_planned_and_on_a_lost_device) {
  float* a = upload({3});
  fail_call("cublasSgemm", CUBLAS_STATUS_ALLOC_FAILED);
  EXPECT_STREQ(cublasGetStatusName(square(a, a)), "CUBLAS_STATUS_ALLOC_FAILED");
  raise_fault(0);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_EXECUTION_FAILED);
}

TEST_F(blas, reports_bad_operands) {
  float* a = upload({3});
  const auto multiply = [&](int m, const float* alpha) {
    return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, 1, 1, alpha, a, 1, a, 1, &zero, a, 1);
  };
  expect_refusal(multiply(-1, &one), CUBLAS_STATUS_INVALID_VALUE, "negative size");
  expect_refusal(multiply(2, &one), CUBLAS_STATUS_INVALID_VALUE, "leading dimension");
  expect_refusal(cublasSdot(handle, 1, a, 1, a, 1, a), CUBLAS_STATUS_INVALID_VALUE, "host memory");
  expect_refusal(multiply(1, a), CUBLAS_STATUS_INVALID_VALUE, "host memory");
}

TEST_F(blas, reports_a_stream_that_is_null_or_was_recycled) {
  float* a = upload({3});
  EXPECT_CUDA(cudaStreamDestroy(first));
  EXPECT_EQ(make_stream(), first);
  expect_refusal(square(a, a), CUBLAS_STATUS_NOT_INITIALIZED, "handle's stream is destroyed");
  EXPECT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  on_runtime_thread([&] { EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS); });
  expect_report("cublasSgemm: the null stream");
}

TEST_F(blas, a_workspace_is_checked_and_lasts_until_the_next_stream) {
  char* workspace = allocate(1024);
  expect_refusal(cublasSetWorkspace(handle, workspace + 128, 256), CUBLAS_STATUS_INVALID_VALUE,
                 "not aligned");
  expect_refusal(cublasSetWorkspace(handle, allocate_pinned(256), 256), CUBLAS_STATUS_INVALID_VALUE,
                 "not device memory");
  EXPECT_EQ(cublasSetWorkspace(handle, workspace, 1024), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(blas_workspace(handle), workspace);
  EXPECT_EQ(cublasSetStream(handle, first), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(blas_workspace(handle), nullptr);
}

TEST_F(blas, writes_its_whole_workspace) {
  float* a = upload({3});
  char* workspace = allocate(1024);
  EXPECT_EQ(cublasSetWorkspace(handle, workspace, 1024), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
  fill(second, workspace + 1023, 1);
  expect_report("not ordered after cublasSgemm");
  EXPECT_CUDA(cudaDeviceSynchronize());
  EXPECT_CUDA(cudaFree(workspace));
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
  expect_report("cublasSgemm on stream 0 writes 1024 bytes .* freed");
}

TEST_F(blas, needs_a_workspace_to_be_captured) {
  float* a = upload({3});
  char* workspace = allocate(256);
  begin(first);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
  expect_report("captured without a workspace");
  EXPECT_EQ(cublasSetWorkspace(handle, workspace, 256), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
  EXPECT_CUDA(cudaGraphLaunch(instantiate(end(first)), first));
  EXPECT_EQ(read(a, 1), floats{81});
}

TEST_F(blas, a_scalar_result_blocks_and_cannot_be_captured) {
  const float* x = upload({1, 2, 3});
  float sum = 0;
  const auto dot = [&] { return cublasSdot(handle, 2, x, 1, x, 2, &sum); };
  hold(first);
  expect_wait_for_first("cublasSdot", dot);
  EXPECT_EQ(sum, 7);
  begin(first);
  expect_refusal(dot(), CUBLAS_STATUS_EXECUTION_FAILED, "a result that the host waits for");
  end(first, cudaErrorStreamCaptureInvalidated);
  begin(second, cudaStreamCaptureModeGlobal);
  expect_refusal(dot(), CUBLAS_STATUS_EXECUTION_FAILED, "unsafe call");
  end(second, cudaErrorStreamCaptureInvalidated);
}

TEST_F(blas, keeps_its_math_mode) {
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
  EXPECT_EQ(cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasGetMathMode(handle, &mode), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(mode, CUBLAS_TF32_TENSOR_OP_MATH);
}

TEST_F(blas, reports_a_replay_after_its_handle_is_destroyed) {
  float* a = upload({3});
  EXPECT_EQ(cublasSetWorkspace(handle, allocate(256), 256), CUBLAS_STATUS_SUCCESS);
  begin(first);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
  cudaGraphExec_t graph = instantiate(end(first));
  EXPECT_EQ(cublasDestroy(handle), CUBLAS_STATUS_SUCCESS);
  EXPECT_CUDA(cudaGraphLaunch(graph, first));
  expect_report("a library handle that is now destroyed");
}

TEST_F(blas, a_lazily_loaded_kernel_waits_for_the_device_once) {
  start({.lazy_loading = true});
  EXPECT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasSetStream(handle, second), CUBLAS_STATUS_SUCCESS);
  float* a = upload({3});
  hold(first);
  record(first);
  expect_wait_for_first("cublasSgemm", [&] { return square(a, a); });
  hold(first);
  record(first);
  EXPECT_EQ(square(a, a), CUBLAS_STATUS_SUCCESS);
}

TEST_F(blas, a_fault_ends_the_wait_for_a_scalar_result) {
  const float* x = upload({1});
  float sum = 0;
  hold(first);
  auto waiter = in_background([&] { return cublasSdot(handle, 1, x, 1, x, 1, &sum); });
  await_calls("cublasSdot", 1);
  let_time_pass();
  raise_fault(0);
  EXPECT_EQ(waiter.get(), CUBLAS_STATUS_EXECUTION_FAILED);
}

} // namespace
} // namespace troupe::sim
