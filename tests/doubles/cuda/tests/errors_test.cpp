#include "tests/doubles/cuda/tests/fixture.hpp"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace troupe::sim {
namespace {

using errors = fixture;

TEST_F(errors, stay_with_their_thread_until_taken) {
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  allocate(1);
  EXPECT_CUDA(in_background(cudaGetLastError).get());
  EXPECT_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  EXPECT_STREQ(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidDevice");
  EXPECT_CUDA(cudaGetLastError());
}

TEST_F(errors, not_ready_is_none) {
  hold(first);
  EXPECT_EQ(cudaEventQuery(record(first)), cudaErrorNotReady);
  EXPECT_CUDA(cudaGetLastError());
}

TEST_F(errors, a_planned_failure_strikes_once_and_does_nothing) {
  void* pointer = allocate(256);
  fail_call("cudaMalloc", cudaErrorMemoryAllocation, 1);
  EXPECT_CUDA(cudaMalloc(&pointer, 256));
  EXPECT_EQ(cudaMalloc(&pointer, 256), cudaErrorMemoryAllocation);
  EXPECT_CUDA(cudaMalloc(&pointer, 256));
  EXPECT_EQ(calls("cudaMalloc"), 4U);
  EXPECT_EQ(in_use(0).device_bytes, 768U);
}

TEST_F(errors, a_failure_can_be_planned_for_whichever_call_comes) {
  void* pointer = nullptr;
  fail_any_call(cudaErrorMemoryAllocation, 1);
  {
    const spared_calls uncounted;
    EXPECT_CUDA(cudaMalloc(&pointer, 256));
  }
  EXPECT_CUDA(cudaMalloc(&pointer, 256));
  EXPECT_FALSE(struck_call());
  EXPECT_EQ(cudaFree(pointer), cudaErrorMemoryAllocation);
  EXPECT_EQ(struck_call().value().function, "cudaFree");
  EXPECT_EQ(held().device_allocations, 2U);
  EXPECT_CUDA(cudaFree(pointer));
  EXPECT_EQ(held().device_allocations, 1U);
}

TEST_F(errors, a_planned_exception_strikes_only_a_thread_of_the_runtime) {
  throw_from_any_call(0);
  EXPECT_CUDA(cudaSetDevice(0));
  EXPECT_FALSE(struck_call());
  on_runtime_thread([] {
    EXPECT_THROW(cudaSetDevice(0), std::runtime_error);
    EXPECT_CUDA(cudaSetDevice(0));
  });
  EXPECT_EQ(struck_call().value().thread, "troupe-stream");
}

TEST_F(errors, a_fault_wakes_sleepers_and_skips_host_functions) {
  auto never = [] { ADD_FAILURE() << "a host function ran after the fault"; };
  hold(first);
  call_on_host(first, never);
  cudaEvent_t event = record(first);
  auto on_event = in_background([&] { return cudaEventSynchronize(event); });
  auto on_stream = in_background([&] { return cudaStreamSynchronize(first); });
  auto on_free = in_background([] { return cudaFree(allocate(1)); });
  auto on_device = in_background(cudaDeviceSynchronize);
  for (const char* function :
       {"cudaEventSynchronize", "cudaStreamSynchronize", "cudaFree", "cudaDeviceSynchronize"})
    await_calls(function, 1);

  raise_fault(0);
  EXPECT_EQ(on_event.get(), cudaErrorIllegalAddress);
  EXPECT_EQ(on_stream.get(), cudaErrorIllegalAddress);
  EXPECT_EQ(on_free.get(), cudaErrorIllegalAddress);
  EXPECT_EQ(on_device.get(), cudaErrorIllegalAddress);
  release(first);
  EXPECT_CUDA(cudaSetDevice(1));
  let_time_pass();
}

TEST_F(errors, a_fault_ends_the_waits_that_a_caller_did_not_ask_for) {
  char* block = allocate(1);
  char pageable = 0;
  pause();
  for (std::size_t queued = 0; queued < queue_depth; ++queued)
    fill(first, block, 1);
  auto on_queue = in_background([&] { return cudaMemsetAsync(block, 0, 1, first); });
  auto on_copy = in_background(
      [&] { return cudaMemcpyAsync(&pageable, allocate(1), 1, cudaMemcpyDefault, second); });
  await_calls("cudaMemsetAsync", queue_depth + 1);
  await_calls("cudaMemcpyAsync", 1);

  raise_fault(0);
  EXPECT_EQ(on_queue.get(), cudaErrorIllegalAddress);
  EXPECT_EQ(on_copy.get(), cudaErrorIllegalAddress);
}

TEST_F(errors, a_fault_sticks_to_its_device_until_a_reset) {
  char* block = allocate(256);
  hold(first);
  fill(first, block, 256);
  raise_fault(0, cudaErrorAssert);
  EXPECT_EQ(cudaGetLastError(), cudaErrorAssert);
  EXPECT_EQ(cudaGetLastError(), cudaErrorAssert);
  EXPECT_EQ(cudaMemsetAsync(block, 0, 1, second), cudaErrorAssert);
  EXPECT_EQ(cudaFree(block), cudaErrorAssert);
  EXPECT_EQ(in_use(0).device_bytes, 0U);
  EXPECT_EQ(cudaFree(block), cudaErrorAssert);
  EXPECT_THAT(take_violations(), testing::IsEmpty());

  start();
  EXPECT_CUDA(cudaGetLastError());
  EXPECT_EQ(calls("cudaFree"), 0U);
  let_time_pass();
}

TEST_F(errors, a_fault_does_not_wait_for_a_running_host_function) {
  std::promise<void> entered;
  std::promise<void> gate;
  auto block = [&, opened = gate.get_future()] {
    entered.set_value();
    opened.wait();
  };
  call_on_host(first, block);
  entered.get_future().wait();
  auto waiter = in_background([&] { return cudaStreamSynchronize(first); });
  await_calls("cudaStreamSynchronize", 1);
  raise_fault(0);
  EXPECT_EQ(waiter.get(), cudaErrorIllegalAddress);
  gate.set_value();
  reset(); // Outlasts the host function, which borrows this test's variables.
}

TEST_F(errors, a_machine_without_a_driver) {
  reset({.driver_version = 0});
  int value = -1;
  EXPECT_EQ(cudaGetDeviceCount(&value), cudaErrorInsufficientDriver);
  EXPECT_EQ(value, -1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInsufficientDriver);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInsufficientDriver);
  EXPECT_CUDA(cudaDriverGetVersion(&value));
  EXPECT_EQ(value, 0);
  EXPECT_CUDA(cudaRuntimeGetVersion(&value));
  EXPECT_EQ(value, CUDART_VERSION);
}

TEST_F(errors, a_machine_with_an_old_driver_or_no_gpu) {
  int count = 0;
  reset({.driver_version = 11080});
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
  reset({.device_count = 0});
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorNoDevice);
}

TEST_F(errors, a_planned_fault_sticks_for_every_thread) {
  fail_call("cudaStreamSynchronize", cudaErrorLaunchFailure);
  EXPECT_EQ(cudaStreamSynchronize(first), cudaErrorLaunchFailure);
  EXPECT_EQ(in_background([&] { return cudaStreamQuery(second); }).get(), cudaErrorLaunchFailure);
  EXPECT_CUDA(cudaSetDevice(1));
  finish(make_stream());
}

TEST_F(errors, a_call_can_be_stalled_without_stalling_others) {
  hold_calls("cudaMalloc");
  auto stalled = in_background([] { return allocate(256); });
  await_calls("cudaMalloc", 1);
  let_time_pass();
  EXPECT_EQ(in_use(0).device_bytes, 0U);
  release_calls("cudaMalloc");
  EXPECT_NE(stalled.get(), nullptr);
}

TEST_F(errors, only_faults_stick) {
  const auto sticks = [&](int code) {
    start();
    fail_call("cudaStreamQuery", code);
    EXPECT_EQ(cudaStreamQuery(first), code);
    return cudaStreamQuery(first) == code;
  };
  for (const int code :
       {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911, 999})
    EXPECT_TRUE(sticks(code)) << code;
  for (const int code : {1, 2, 400, 701, 720, 900})
    EXPECT_FALSE(sticks(code)) << code;
}

TEST_F(errors, a_machine_with_a_broken_installation) {
  reset({.start_error = cudaErrorSystemDriverMismatch});
  int count = -1;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorSystemDriverMismatch);
  EXPECT_EQ(count, -1);
  EXPECT_EQ(cudaGetLastError(), cudaErrorSystemDriverMismatch);
  EXPECT_EQ(cudaGetLastError(), cudaErrorSystemDriverMismatch);
}

// No fixture, since that would start the driver too early.
TEST(unloading, comes_before_the_exit_handlers_that_are_older_than_the_driver) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    std::atexit([] { std::_Exit(cudaFree(nullptr)); });
    cudaSetDevice(0);
    std::atexit([] { std::fputs(cudaGetErrorName(cudaFree(nullptr)), stderr); });
    std::exit(0);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(cudaErrorCudartUnloading), "cudaSuccess");
}

} // namespace
} // namespace troupe::sim
