#include "tests/doubles/cuda/tests/fixture.hpp"

#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace troupe::sim {
namespace {

using misuse = fixture;

TEST_F(misuse, an_unrecorded_event) {
  cudaEvent_t event = make_event();
  EXPECT_CUDA(cudaStreamWaitEvent(first, event, 0));
  expect_report("cudaStreamWaitEvent: the event was never recorded");
  EXPECT_CUDA(cudaEventSynchronize(event));
  expect_report("cudaEventSynchronize: the event was never recorded");
  EXPECT_CUDA(cudaEventQuery(event));
  expect_report("cudaEventQuery: the event was never recorded");
}

TEST_F(misuse, destroyed_handles) {
  cudaEvent_t event = record(first);
  EXPECT_CUDA(cudaEventDestroy(event));
  EXPECT_EQ(cudaEventSynchronize(event), cudaErrorInvalidResourceHandle);
  expect_report("the event is destroyed");
  expect_refusal(cudaEventDestroy(event), cudaErrorInvalidResourceHandle, "the event is destroyed");
  EXPECT_CUDA(cudaStreamDestroy(first));
  EXPECT_EQ(cudaStreamDestroy(first), cudaErrorInvalidResourceHandle);
  expect_report("the stream is destroyed");
}

TEST_F(misuse, a_handle_from_before_a_reset) {
  cudaStream_t stale = first;
  start();
  EXPECT_EQ(cudaStreamSynchronize(stale), cudaErrorInvalidResourceHandle);
  expect_report("never created");
}

TEST_F(misuse, the_per_thread_stream) {
  EXPECT_NE(cudaMemsetAsync(allocate(1), 0, 1, cudaStreamPerThread), cudaSuccess);
  expect_report("per-thread stream");
}

TEST_F(misuse, a_thread_without_a_device) {
  std::thread{[] { allocate(1); }}.join();
  expect_report("cudaMalloc: this thread never chose a device");

  reset();
  EXPECT_FALSE(in_use(0).touched);
  make_stream();
  expect_report("never chose a device");
  EXPECT_TRUE(in_use(0).touched);
}

TEST_F(misuse, a_stream_of_another_device) {
  char* block = allocate(1);
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_EQ(cudaEventRecord(make_event(), first), cudaErrorInvalidResourceHandle);
  expect_report("the event is on device 1, but stream 0 is on device 0");
  EXPECT_EQ(cudaMemsetAsync(block, 0, 1, first), cudaErrorInvalidResourceHandle);
  expect_report("stream 0 is on device 0, but device 1 is current");
  expect_refusal(cudaLaunchHostFunc(
                     first, [](void*) {}, nullptr),
                 cudaErrorInvalidResourceHandle, "but device 1 is current");
}

TEST_F(misuse, a_call_from_a_host_function) {
  auto body = [&] { EXPECT_EQ(cudaStreamSynchronize(first), cudaErrorNotPermitted); };
  call_on_host(first, body);
  finish(first);
  expect_report("a host function must not call");
}

TEST_F(misuse, fails_the_process_if_nobody_takes_the_report) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto careless_program = [&] {
    start({.seed = 42});
    cudaStreamSynchronize(cudaStreamPerThread);
    std::exit(0);
  };
  EXPECT_EXIT(careless_program(), testing::ExitedWithCode(70),
              "cudaStreamSynchronize: the per-thread.*TROUPE_SIM_SEED=42");
}

TEST_F(misuse, the_null_stream_on_a_runtime_thread) {
  finish(nullptr);
  on_runtime_thread([] { finish(cudaStreamLegacy); });
  on_runtime_thread([] { finish(nullptr); });
  expect_report("cudaStreamSynchronize: the null stream");
}

TEST_F(misuse, spinning_on_a_runtime_thread) {
  cudaEvent_t sleeping = make_event(cudaEventBlockingSync);
  EXPECT_CUDA(cudaEventRecord(sleeping, first));
  on_runtime_thread([&] { EXPECT_CUDA(cudaEventSynchronize(sleeping)); });
  on_runtime_thread([&] { EXPECT_CUDA(cudaEventSynchronize(record(first))); });
  expect_report("cudaEventSynchronize: .* spins");
}

TEST_F(misuse, copies_and_fills_without_a_stream) {
  char* block = allocate(4);
  bytes result(4);
  EXPECT_CUDA(cudaMemset(block, 5, 4));
  expect_report("cudaMemset: it uses the legacy stream");
  EXPECT_CUDA(cudaMemcpy(result.data(), block, 4, cudaMemcpyDeviceToHost));
  expect_report("cudaMemcpy: it uses the legacy stream");
  EXPECT_EQ(result, bytes(4, 5));

  EXPECT_CUDA(cudaMemcpy(block, result.data(), 4, cudaMemcpyHostToDevice));
  expect_report("cudaMemcpy: it uses the legacy stream");
  fill(first, block, 4);
  expect_report("not ordered after cudaMemcpy");
}

TEST_F(misuse, destroying_what_the_process_shares) {
  EXPECT_CUDA(cudaDeviceReset());
  expect_report("cudaDeviceReset");
  expect_refusal(cudaStreamDestroy(cudaStreamLegacy), cudaErrorInvalidResourceHandle,
                 "legacy stream cannot be destroyed");
}

TEST_F(misuse, bad_arguments) {
  int value = 0;
  char name = 0;
  expect_refusal(cudaMalloc(nullptr, 1), cudaErrorInvalidValue, "argument is null");
  expect_refusal(cudaDeviceGetAttribute(&value, cudaDevAttrMaxTexture1DWidth, 0),
                 cudaErrorInvalidValue, "no attribute");
  expect_refusal(entry_point<PFN_cuDeviceGetName_v2000>("cuDeviceGetName")(&name, 0, 0),
                 CUDA_ERROR_INVALID_VALUE, "no room");
}

TEST_F(misuse, unknown_flags) {
  constexpr unsigned unknown = 1U << 20U;
  void* pointer = nullptr;
  cudaEvent_t event = record(first);
  cudaGraphExec_t executable = nullptr;
  begin(first);
  cudaGraph_t graph = end(first);
  const auto expect_refused = [](cudaError_t result) {
    expect_refusal(result, cudaErrorInvalidValue, "does not know these flags");
  };
  expect_refused(cudaStreamCreateWithFlags(&first, unknown));
  expect_refused(cudaStreamWaitEvent(first, event, unknown));
  expect_refused(cudaEventCreateWithFlags(&event, unknown));
  expect_refused(cudaHostAlloc(&pointer, 1, unknown));
  expect_refused(cudaDeviceEnablePeerAccess(1, unknown));
  expect_refused(cudaGraphInstantiate(&executable, graph, unknown));
}

TEST_F(misuse, steering_what_is_not_there) {
  EXPECT_THROW(hold(record(first)), std::invalid_argument);
  EXPECT_THROW(blas_workspace(first), std::invalid_argument);
}

TEST_F(misuse, a_seed_that_is_no_number_ends_the_process) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    setenv("TROUPE_SIM_SEED", "4x", 1);
    fresh_seed();
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(64), "TROUPE_SIM_SEED must be a whole number");
}

} // namespace
} // namespace troupe::sim
