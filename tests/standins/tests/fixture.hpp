#pragma once

#include "tests/sim/control.hpp"

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <string>
#include <utility>
#include <vector>

#define EXPECT_CUDA(call) EXPECT_EQ((call), cudaSuccess)

namespace troupe::sim {

inline constexpr std::size_t mib = std::size_t{1} << 20U;
inline constexpr std::size_t gib = std::size_t{1} << 30U;

using bytes = std::vector<unsigned char>;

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
    reset(machine);
    EXPECT_CUDA(cudaSetDevice(0));
    first = make_stream();
    second = make_stream();
  }

  static void expect_report(const std::string& pattern) {
    EXPECT_THAT(take_violations(), testing::ElementsAre(testing::ContainsRegex(pattern)));
  }

  static cudaStream_t make_stream() {
    cudaStream_t stream = nullptr;
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }

  static cudaEvent_t make_event() {
    cudaEvent_t event = nullptr;
    EXPECT_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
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
    return std::async(std::launch::async, [body] {
      EXPECT_CUDA(cudaSetDevice(0));
      return body();
    });
  }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
};

} // namespace troupe::sim
