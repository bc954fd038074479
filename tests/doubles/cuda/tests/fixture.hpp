#pragma once

#include "tests/doubles/sim/control.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>

#include <cstdlib>
#include <future>
#include <string>
#include <utility>
#include <vector>

#define EXPECT_CUDA(call) EXPECT_EQ((call), cudaSuccess)

namespace troupe::sim {

inline constexpr std::size_t mib = std::size_t{1} << 20U;
inline constexpr std::size_t gib = std::size_t{1} << 30U;

using bytes = std::vector<unsigned char>;

template <class Pointer>
Pointer entry_point(const char* name) {
  void* function = nullptr;
  EXPECT_CUDA(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr));
  return reinterpret_cast<Pointer>(function);
}

/// A fresh machine with device 0 current and two streams on it. A test fails if it leaves a report.
class fixture : public testing::Test {
protected:
  void SetUp() override { start(); }

  void TearDown() override {
    EXPECT_THAT(take_violations(), testing::IsEmpty());
    EXPECT_FALSE(HasFailure()) << "ran with TROUPE_SIM_SEED=" << seed();
    reset();
  }

  void start(const settings& machine = {}) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    reset(machine);
    EXPECT_CUDA(cudaSetDevice(0));
    first = make_stream();
    second = make_stream();
  }

  static void expect_report(const std::string& pattern) {
    EXPECT_THAT(take_violations(), testing::ElementsAre(testing::ContainsRegex(pattern)));
  }

  /// The call gave `expected`, and was reported.
  template <class Status>
  static void expect_refusal(Status result, Status expected, const std::string& pattern) {
    EXPECT_EQ(result, expected) << pattern;
    expect_report(pattern);
  }

  static cudaStream_t make_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream = nullptr;
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
  }

  static cudaEvent_t make_event(unsigned flags = cudaEventDisableTiming) {
    cudaEvent_t event = nullptr;
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, flags));
    return event;
  }

  static cudaEvent_t record(cudaStream_t stream) {
    cudaEvent_t event = make_event();
    EXPECT_CUDA(cudaEventRecord(event, stream));
    return event;
  }

  static char* allocate(std::size_t size) {
    void* pointer = nullptr;
    EXPECT_CUDA(cudaMalloc(&pointer, size));
    return static_cast<char*>(pointer);
  }

  static char* allocate_pinned(std::size_t size) {
    void* pointer = nullptr;
    EXPECT_CUDA(cudaHostAlloc(&pointer, size, cudaHostAllocPortable));
    return static_cast<char*>(pointer);
  }

  static void fill(cudaStream_t stream, void* to, std::size_t size, int byte = 0) {
    EXPECT_CUDA(cudaMemsetAsync(to, byte, size, stream));
  }

  static void copy(cudaStream_t stream, void* to, const void* from, std::size_t size) {
    EXPECT_CUDA(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream));
  }

  static void finish(cudaStream_t stream) { EXPECT_CUDA(cudaStreamSynchronize(stream)); }

  static void order(cudaStream_t earlier, cudaStream_t later) {
    EXPECT_CUDA(cudaStreamWaitEvent(later, record(earlier), 0));
  }

  static void begin(cudaStream_t stream,
                    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed) {
    EXPECT_CUDA(cudaStreamBeginCapture(stream, mode));
  }

  /// Ends a capture, which must come to `expected`.
  static cudaGraph_t end(cudaStream_t stream, cudaError_t expected = cudaSuccess) {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), expected);
    EXPECT_EQ(graph != nullptr, expected == cudaSuccess);
    return graph;
  }

  static cudaGraphExec_t instantiate(cudaGraph_t graph) {
    cudaGraphExec_t executable = nullptr;
    EXPECT_CUDA(cudaGraphInstantiate(&executable, graph, 0));
    return executable;
  }

  static bytes download(cudaStream_t stream, const void* from, std::size_t size) {
    bytes result(size);
    copy(stream, result.data(), from, size);
    finish(stream);
    return result;
  }

  /// Queues a call to `body`, which is borrowed until then.
  template <class Fn>
  static void call_on_host(cudaStream_t stream, Fn& body) {
    const cudaHostFn_t run = [](void* it) { (*static_cast<Fn*>(it))(); };
    EXPECT_CUDA(cudaLaunchHostFunc(stream, run, &body));
  }

  /// Blocks until the stream has run what it has, without telling the simulator that it did.
  static void watch_secretly(cudaStream_t stream) {
    std::packaged_task<void()> arrive{[] {}};
    std::future<void> arrived = arrive.get_future();
    auto signal = [&arrive] { std::exchange(arrive, {})(); };
    call_on_host(stream, signal);
    arrived.wait();
  }

  /// Gives the scheduler every chance to run what it should not, by making it run other work.
  static void let_time_pass() {
    cudaStream_t other = make_stream();
    for (int turn = 0; turn < 100; ++turn)
      record(other);
    finish(other);
  }

  /// Runs `body` on another thread, with device 0 current.
  template <class Fn>
  static auto in_background(Fn body) {
    return std::async(std::launch::async, [body = std::move(body)] {
      EXPECT_CUDA(cudaSetDevice(0));
      return body();
    });
  }

  /// Runs `body` to its end on a thread that is named like one of troupe's own.
  template <class Fn>
  static void on_runtime_thread(Fn body) {
    in_background([&] {
      pthread_setname_np(pthread_self(), "troupe-stream");
      body();
    }).get();
  }

  /// Runs `body` in the background, and expects its call to `function` to block until `first`,
  /// which is held, is released.
  template <class Fn>
  void expect_wait_for_first(const char* function, Fn body) {
    const std::uint64_t before = calls(function);
    auto waiter = in_background(body);
    await_calls(function, before + 1);
    let_time_pass();
    EXPECT_EQ(waiter.wait_for(std::chrono::seconds{0}), std::future_status::timeout) << function;
    release(first);
    EXPECT_EQ(static_cast<int>(waiter.get()), 0) << function;
  }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
};

} // namespace troupe::sim
