// Captures that the host begins and ends itself.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

#include <thread>

namespace troupe::testing {
namespace {

class host_capture : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    const auto note = [warned = warned](log_level, std::string_view message) {
      if (message.find("outside a capture_scope") != std::string_view::npos)
        warned.open();
    };
    gpu = open("cuda:0", {.virtual_memory = false, .log_sink = note});
    adopted = gpu.adopt_stream(host.emplace().native);
    other = gpu.make_stream();
    in = filled(other, kib, 1);
    out = filled(other, kib, 0);
  }

  void TearDown() override {
    adopted.close().get();
    if (replayable != nullptr)
      cudaGraphExecDestroy(replayable);
    host.reset();
    cuda_backend::TearDown();
  }

  // In the strictest mode, which bars unsafe calls on every thread that has not opted out.
  void begin() const {
    EXPECT_EQ(cudaStreamBeginCapture(host->native, cudaStreamCaptureModeGlobal), cudaSuccess);
  }

  void end() {
    cudaGraph_t captured = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(host->native, &captured), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&replayable, captured, 0), cudaSuccess);
    cudaGraphDestroy(captured);
  }

  void replay() const { EXPECT_EQ(cudaGraphLaunch(replayable, host->native), cudaSuccess); }

  gate warned;
  device gpu;
  std::optional<host_stream> host;
  stream adopted;
  stream other;
  buffer in;
  buffer out;
  cudaGraphExec_t replayable = nullptr;
};

TEST_F(host_capture, allocates_from_the_pool_and_its_replays_are_ordered_once_recorded) {
  capture_scope scope{adopted, {}, read(in), overwrite(out)};
  begin();
  void* const between = adopted.allocator().allocate(4 * mib);
  host->copy(between, in.data(), kib);
  host->copy(out.data(), between, kib);
  adopted.allocator().deallocate(between);
  end();
  const graph kept = scope.end();
  gpu.trim().get();
  EXPECT_EQ(gpu.stats().graph_bytes, 4 * mib);
  EXPECT_ERROR(adopted.launch(kept), invalid_argument, "call record first");

  for (std::uint8_t value = 2; value < 5; ++value) {
    sim::pause();
    other.fill(in, value);
    adopted.record(kept);
    replay();
    future<bytes> seen = other.download<std::uint8_t>(out);
    await_issue(other);
    sim::resume();
    EXPECT_EQ(seen.get(), bytes(kib, value));
  }
}

TEST_F(host_capture, keeps_a_buffer_that_was_used_and_dropped_inside_it) {
  buffer weights = adopted.allocate(kib);
  host->fill(weights.data(), 7, kib);
  capture_scope scope{adopted, {}, overwrite(out)};
  begin();
  host->copy(out.data(), weights.data(), kib);
  weights = {};
  EXPECT_TRUE(other.try_allocate(8 * mib));
  end();
  const graph kept = scope.end();

  gpu.sync().get();
  const buffer later = filled(adopted, kib, 8);
  adopted.record(kept);
  replay();
  EXPECT_EQ(contents(other, out), bytes(kib, 7));
}

TEST_F(host_capture, is_left_alone_by_other_threads_commands_and_frees) {
  (void)other.allocate(8 * mib);
  capture_scope scope{adopted, {}, overwrite(out)};
  begin();
  host->fill(out.data(), 5, kib);
  future<std::size_t> trimmed;
  std::thread{[&] {
    adopted.fill(in, 2);
    EXPECT_EQ(gpu.find_stream(host->native), adopted);
    trimmed = gpu.trim();
    EXPECT_EQ(contents(other, filled(other, kib, 3)), bytes(kib, 3));
  }}.join();
  EXPECT_EQ(sim::calls("cudaFree"), 0U);
  end();
  const graph kept = scope.end();
  EXPECT_GE(trimmed.get(), 8 * mib);
  EXPECT_EQ(contents(other, in), bytes(kib, 2));
}

TEST_F(host_capture, lends_the_resources_that_exist_and_learns_of_further_accesses) {
  adopted.run([](task& t) { t.resource<int>() = 6; });
  capture_scope scope{adopted, {}};
  begin();
  adopted.run(
      [](task& t, view<std::byte> to) {
        launch_fill(t, to.data(), static_cast<std::uint8_t>(t.resource<int>()), kib);
        EXPECT_ERROR(t.resource<long>(), not_supported, "use it once before the capture");
      },
      overwrite(out));
  adopted.record(write(in));
  host->fill(in.data(), 9, kib);
  end();
  const graph kept = scope.end();

  sim::hold(host->native);
  adopted.record(kept);
  replay();
  std::array seen{other.download<std::uint8_t>(out), gpu.make_stream().download<std::uint8_t>(in)};
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(seen[0].get(), bytes(kib, 6));
  EXPECT_EQ(seen[1].get(), bytes(kib, 9));
}

TEST_F(host_capture, memory_lasts_for_a_replay_that_is_in_flight_when_the_graph_goes) {
  {
    capture_scope scope{adopted, {}};
    begin();
    host->fill(adopted.allocate(4 * mib).data(), 1, kib);
    end();
    const graph kept = scope.end();
    sim::hold(host->native);
    replay();
  }
  await_issue(adopted);
  EXPECT_EQ(gpu.trim().get(), 0U);
  sim::release(host->native);
  gpu.sync().get();
  EXPECT_EQ(gpu.trim().get(), 4 * mib);
}

TEST_F(host_capture, a_scope_ends_once_on_its_own_thread_after_the_capture) {
  capture_scope scope{adopted, {}};
  EXPECT_ERROR(capture_scope(other, {}), would_block, "must not wait");
  begin();
  EXPECT_ERROR(scope.end(), invalid_argument, "end the stream's capture before");
  end();
  std::thread{[&] {
    EXPECT_ERROR(scope.end(), invalid_argument, "the thread that opened");
  }}.join();
  EXPECT_TRUE(scope.end());
  EXPECT_ERROR(scope.end(), invalid_argument, "ended already");
}

TEST_F(host_capture, with_no_scope_takes_in_none_of_troupes_work) {
  gpu.sync().get();
  begin();
  EXPECT_ERROR(adopted.run([](task&) {}), invalid_argument, "open one before the capture");
  adopted.fill(out, 4);
  warned.wait();
  end();
  EXPECT_EQ(contents(other, out), bytes(kib, 4));
}

TEST_F(host_capture, with_no_scope_gets_no_memory_that_its_graph_would_not_keep) {
  (void)adopted.allocate(kib); // So that the cache could serve each of these.
  adopted.set_fast_memory(4 * kib).get();
  const memory_plan plan = gpu.make_memory_plan();
  adopted.sync().get();
  begin();
  EXPECT_ERROR(adopted.allocate(kib), not_supported, "capture_scope");
  EXPECT_ERROR(adopted.try_allocate(kib), not_supported, "capture_scope");
  EXPECT_ERROR(adopted.async_allocate(kib), not_supported, "capture_scope");
  EXPECT_ERROR(adopted.allocator().allocate(kib), not_supported, "capture_scope");
  EXPECT_ERROR(plan.begin_run(adopted).allocate(kib), not_supported, "capture_scope");
  host->fill(out.data(), 1, kib);
  end();
  EXPECT_TRUE(adopted.allocate(kib));
}

TEST_F(host_capture, that_a_task_begins_by_itself_gets_no_scratch_memory) {
  adopted.run([&](task& t) {
    begin();
    EXPECT_ERROR(t.temporary(kib), not_supported, "capture_scope");
    EXPECT_ERROR(t.workspace(kib), not_supported, "capture_scope");
    host->fill(out.data(), 1, kib);
    end();
  });
}

TEST_F(host_capture, keeps_a_second_tenant_out_of_its_pool) {
  const budget first = gpu.make_budget("a", mib);
  const budget second = gpu.make_budget("b", mib);
  capture_scope scope{adopted, {}, overwrite(out)};
  begin();
  host->fill(adopted.allocate(kib, first).data(), 9, kib);
  EXPECT_TRUE(adopted.allocate(kib, first));
  EXPECT_ERROR(adopted.allocate(kib, second), not_supported, "a pool of its own");
  end();
  EXPECT_TRUE(scope.end());
  EXPECT_EQ(second.stats().used_bytes, 0U);
}

TEST_F(host_capture, that_an_exception_cuts_short_is_discarded) {
  const auto give_up = [&] {
    const capture_scope scope{adopted, {}};
    begin();
    host->fill(out.data(), 5, kib);
    throw std::runtime_error{"no such layer"};
  };
  EXPECT_THROW(give_up(), std::runtime_error);
  EXPECT_EQ(contents(adopted, out), bytes(kib, 0));
}

TEST_F(host_capture, is_not_spoilt_by_a_run_on_another_stream) {
  gpu.sync().get();
  begin();
  void* own = nullptr;
  other.run([&](task&) { EXPECT_EQ(cudaMalloc(&own, kib), cudaSuccess); });
  end();
  cudaFree(own);

  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  cudaThreadExchangeStreamCaptureMode(&mode);
  EXPECT_EQ(mode, cudaStreamCaptureModeGlobal);
}

TEST_F(host_capture, a_stream_that_joins_it_may_record_but_not_allocate) {
  const host_stream side;
  stream branch = gpu.adopt_stream(side.native);
  cudaEvent_t baton = nullptr;
  cudaEventCreateWithFlags(&baton, cudaEventDisableTiming);
  capture_scope scope{adopted, {}};
  begin();
  cudaEventRecord(baton, host->native);
  cudaStreamWaitEvent(side.native, baton, 0);
  EXPECT_ERROR(branch.allocate(kib), not_supported, "joined another's capture");
  EXPECT_ERROR(branch.allocator().allocate(kib), not_supported, "joined another's capture");
  branch.record(write(out));
  side.fill(out.data(), 6, kib);
  cudaEventRecord(baton, side.native);
  cudaStreamWaitEvent(host->native, baton, 0);
  end();
  const graph kept = scope.end();

  sim::hold(host->native);
  adopted.record(kept);
  replay();
  future<bytes> seen = other.download<std::uint8_t>(out);
  await_issue(other);
  sim::release(host->native);
  EXPECT_EQ(seen.get(), bytes(kib, 6));
  cudaEventDestroy(baton);
  branch.close().get();
}

} // namespace
} // namespace troupe::testing
