#include "tests/doubles/cuda/tests/fixture.hpp"

#include <functional>

namespace troupe::sim {
namespace {

constexpr auto global = cudaStreamCaptureModeGlobal;
constexpr auto thread_only = cudaStreamCaptureModeThreadLocal;
constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
constexpr auto unsupported = cudaErrorStreamCaptureUnsupported;
constexpr auto invalidated = cudaErrorStreamCaptureInvalidated;

using action = std::function<cudaError_t()>;

class capture : public fixture {
protected:
  static void set_mode(cudaStreamCaptureMode mode) {
    EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  }

  static cudaStreamCaptureStatus status_of(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    EXPECT_CUDA(cudaStreamIsCapturing(stream, &status));
    return status;
  }

  /// Even from a relaxed thread, `misuse` fails and spoils a relaxed capture on `first`.
  void expect_spoiled(const action& misuse, cudaError_t expected, const std::string& pattern) {
    set_mode(relaxed);
    begin(first);
    expect_refusal(misuse(), expected, pattern);
    EXPECT_EQ(status_of(first), cudaStreamCaptureStatusInvalidated);
    end(first, invalidated);
  }

  /// Allocation, making and destroying executables, and waiting for work that has nothing to do
  /// with a capture on `first`.
  std::vector<action> unsafe_calls() {
    begin(second);
    cudaGraph_t graph = end(second);
    return {[this] { return cudaMalloc(&pointer, 1); },
            [graph] {
              cudaGraphExec_t made = nullptr;
              return cudaGraphInstantiate(&made, graph, 0);
            },
            [made = std::vector{instantiate(graph), instantiate(graph)}]() mutable {
              const cudaError_t result = cudaGraphExecDestroy(made.back());
              made.pop_back();
              return result;
            },
            [this] { return cudaHostAlloc(&pointer, 1, 0); },
            [] { return cudaDeviceEnablePeerAccess(1, 0); },
            [this] { return cudaStreamSynchronize(second); },
            [this] { return cudaStreamQuery(second); },
            [event = finished_event()] { return cudaEventSynchronize(event); },
            [event = finished_event()] { return cudaEventQuery(event); },
            [this, from = allocate(1)] {
              return cudaMemcpyAsync(&pointer, from, 1, cudaMemcpyDefault, second);
            }};
  }

  cudaEvent_t finished_event() {
    cudaEvent_t event = record(second);
    finish(second);
    return event;
  }

  void* pointer = nullptr;
};

TEST_F(capture, the_modes_decide_who_may_make_unsafe_calls) {
  for (const auto begun : {global, thread_only, relaxed}) {
    for (const auto mode : {global, thread_only, relaxed}) {
      for (const bool own : {true, false}) {
        SCOPED_TRACE(testing::Message{} << begun << mode << own);
        const bool barred =
            own ? begun != relaxed && mode != relaxed : begun == global && mode == global;
        const action allocate_in_mode = [&] {
          set_mode(mode);
          return cudaMalloc(&pointer, 1);
        };
        begin(first, begun);
        EXPECT_EQ(own ? allocate_in_mode() : in_background(allocate_in_mode).get(),
                  barred ? unsupported : cudaSuccess);
        EXPECT_EQ(take_violations().size(), barred ? 1U : 0U);
        end(first, barred ? invalidated : cudaSuccess);
      }
    }
  }
}

TEST_F(capture, allocation_and_host_waits_are_unsafe) {
  for (const action& unsafe : unsafe_calls()) {
    set_mode(relaxed);
    begin(first, global);
    EXPECT_CUDA(unsafe());
    EXPECT_EQ(status_of(first), cudaStreamCaptureStatusActive);
    expect_refusal(in_background(unsafe).get(), unsupported, "unsafe call");
    end(first, invalidated);
  }
}

TEST_F(capture, exchanging_the_mode_gives_the_old_one_and_needs_a_device) {
  cudaStreamCaptureMode mode = relaxed;
  reset();
  EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  expect_report("never chose a device");
  EXPECT_EQ(mode, global);
  EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  EXPECT_EQ(mode, relaxed);
}

TEST_F(capture, nobody_may_wait_for_its_device) {
  const char* pattern = "waits for all of device 0";
  expect_spoiled([] { return cudaFree(allocate(1)); }, unsupported, pattern);
  expect_spoiled([] { return cudaFreeHost(allocate_pinned(1)); }, unsupported, pattern);
  expect_spoiled([] { return in_background(cudaDeviceSynchronize).get(); }, unsupported, pattern);

  begin(first);
  EXPECT_CUDA(cudaFree(nullptr));
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaFree(allocate(1)));
  end(first);

  // Waiting for another device is merely unsafe.
  set_mode(global);
  begin(first, global);
  expect_refusal(cudaDeviceSynchronize(), unsupported, "unsafe call");
  end(first, invalidated);
}

TEST_F(capture, must_not_begin_while_somebody_waits_for_the_device) {
  hold(second);
  record(second);
  auto freeing = in_background([] { return cudaFree(allocate(1)); });
  await_calls("cudaFree", 1);
  begin(first);
  expect_report("cudaStreamBeginCapture: cudaFree is waiting for all of device 0");
  release(second);
  EXPECT_CUDA(freeing.get());
  end(first, invalidated);
}

TEST_F(capture, must_not_take_in_a_stream_that_somebody_waits_for) {
  hold(second);
  record(second);
  auto waiter = in_background([&] { return cudaStreamSynchronize(second); });
  await_calls("cudaStreamSynchronize", 1);
  begin(second);
  expect_report("cudaStreamBeginCapture: cudaStreamSynchronize is waiting for stream 1");
  end(second, invalidated);
  begin(first);
  order(first, second);
  expect_report("cudaStreamWaitEvent: cudaStreamSynchronize is waiting for stream 1");
  end(first, invalidated);

  release(second);
  EXPECT_CUDA(waiter.get());
  begin(second);
  end(second);
}

TEST_F(capture, its_stream_cannot_be_examined_or_waited_for) {
  unsigned long long id = 0;
  int device = 0;
  char* block = allocate(1);
  cudaEvent_t earlier = record(first);
  for (const action& misuse : std::vector<action>{
           [&] { return cudaStreamQuery(first); }, [&] { return cudaStreamSynchronize(first); },
           [&] { return cudaStreamGetId(first, &id); },
           [&] { return cudaStreamGetDevice(first, &device); },
           [&] {
             unsigned flags = 0;
             return cudaStreamGetFlags(first, &flags);
           },
           [&] { return cudaEventQuery(earlier); }, [&] { return cudaEventSynchronize(earlier); },
           [&] { return cudaMemcpyAsync(block, &device, 1, cudaMemcpyDefault, first); }})
    expect_spoiled(misuse, unsupported, "stream 0 is capturing");
  EXPECT_CUDA(cudaEventSynchronize(earlier));
}

TEST_F(capture, its_events_mean_nothing_outside_until_they_are_recorded_again) {
  const char* pattern = "last recorded in a capture";
  expect_spoiled([&] { return cudaEventQuery(record(first)); }, cudaErrorCapturedEvent, pattern);
  begin(first);
  cudaEvent_t event = record(first);
  end(first);
  expect_refusal(cudaEventSynchronize(event), cudaErrorCapturedEvent, pattern);
  expect_refusal(cudaStreamWaitEvent(second, event, 0), cudaErrorCapturedEvent, pattern);
  EXPECT_CUDA(cudaEventRecord(event, first));
  EXPECT_CUDA(cudaEventSynchronize(event));
}

TEST_F(capture, begins_once_and_ends_where_it_began) {
  cudaGraph_t graph = nullptr;
  expect_refusal(cudaStreamBeginCapture(cudaStreamLegacy, relaxed), unsupported, "legacy");
  expect_refusal(cudaStreamEndCapture(first, &graph), cudaErrorIllegalState, "not capturing");
  expect_spoiled([&] { return cudaStreamBeginCapture(first, relaxed); }, cudaErrorIllegalState,
                 "already capturing");
  const action end_on_a_branch = [&] {
    order(first, second);
    return cudaStreamEndCapture(second, &graph);
  };
  expect_spoiled(end_on_a_branch, cudaErrorStreamCaptureUnmatched, "another stream");

  const action end_first = [&] { return cudaStreamEndCapture(first, &graph); };
  begin(first);
  EXPECT_CUDA(in_background(end_first).get());
  begin(first, thread_only);
  expect_refusal(in_background(end_first).get(), cudaErrorStreamCaptureWrongThread,
                 "another thread");
  end(first, invalidated);
}

TEST_F(capture, a_branch_must_rejoin_after_its_last_work) {
  char* block = allocate(1);
  begin(first);
  order(first, second);
  EXPECT_EQ(status_of(second), cudaStreamCaptureStatusActive);
  order(second, first);
  fill(second, block, 1);
  end(first, cudaErrorStreamCaptureUnjoined);
  expect_report("has not rejoined");
  EXPECT_EQ(status_of(second), cudaStreamCaptureStatusNone);
}

TEST_F(capture, cannot_wait_for_what_is_outside_it) {
  expect_spoiled([&] { return cudaStreamWaitEvent(first, record(second), 0); },
                 cudaErrorStreamCaptureIsolation, "from outside");
  expect_spoiled([&] { return cudaStreamWaitEvent(cudaStreamLegacy, record(first), 0); },
                 cudaErrorStreamCaptureImplicit, "legacy stream cannot join");
  begin(second);
  expect_spoiled([&] { return cudaStreamWaitEvent(first, record(second), 0); },
                 cudaErrorStreamCaptureMerge, "merge");
  end(second, invalidated);
}

TEST_F(capture, on_a_blocking_stream_rules_out_the_legacy_stream) {
  char* block = allocate(1);
  begin(first);
  fill(cudaStreamLegacy, block, 1);
  end(first);

  first = make_stream(cudaStreamDefault);
  const action use_legacy = [&] {
    cudaStreamCaptureStatus status{};
    EXPECT_EQ(cudaStreamIsCapturing(nullptr, &status), cudaErrorStreamCaptureImplicit);
    EXPECT_EQ(status_of(first), cudaStreamCaptureStatusActive);
    return cudaMemsetAsync(block, 0, 1, nullptr);
  };
  expect_spoiled(use_legacy, cudaErrorStreamCaptureImplicit, "while a blocking stream captures");
}

TEST_F(capture, takes_no_work_once_spoiled_and_leaves_its_stream_usable) {
  char* block = allocate(1);
  begin(first);
  expect_refusal(cudaStreamQuery(first), unsupported, "capturing");
  EXPECT_EQ(cudaMemsetAsync(block, 1, 1, first), invalidated);
  end(first, invalidated);
  fill(first, block, 1, 2);
  EXPECT_EQ(download(first, block, 1), bytes{2});
}

TEST_F(capture, ends_with_its_stream_or_its_device) {
  begin(first);
  EXPECT_CUDA(cudaStreamDestroy(first));
  expect_report("cudaStreamDestroy: stream 0 is capturing");
  EXPECT_CUDA(cudaDeviceSynchronize());

  char* block = allocate(1);
  begin(second, global);
  raise_fault(0);
  EXPECT_EQ(cudaFree(block), cudaErrorIllegalAddress);
  EXPECT_EQ(in_use(0).device_bytes, 0U);
  end(second, cudaErrorIllegalAddress);
}

} // namespace
} // namespace troupe::sim
