// Graphs that troupe captures and launches, and their pools.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

#include <thread>

namespace troupe::testing {
namespace {

void copy_by_way_of_a_temporary(task& t, view<const std::byte> from, view<std::byte> to) {
  void* const between = t.temporary(4 * mib);
  launch_copy(t, between, from.data(), from.size());
  launch_copy(t, to.data(), between, from.size());
}

class graphs : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    start();
  }

  void start(config settings = {}) {
    gpu = open("cuda:0", std::move(settings));
    s1 = gpu.make_stream();
    s2 = gpu.make_stream();
    in = filled(s1, kib, 1);
    out = filled(s1, kib, 0);
  }

  graph capture_copy(const graph_pool& pool, const buffer& from, buffer& to) const {
    return s1.capture(pool, copy_by_way_of_a_temporary, read(from), overwrite(to)).get();
  }

  /// Returns when what was dropped with a graph is back, which takes a trip to two actors.
  void settle() const {
    gpu.sync().get();
    gpu.drain().get();
    gpu.trim().get();
  }

  device gpu;
  stream s1;
  stream s2;
  buffer in;
  buffer out;
};

TEST_F(graphs, a_capture_runs_nothing_and_each_replay_sees_the_inputs_of_its_time) {
  const graph copy = capture_copy({}, in, out);
  EXPECT_EQ(contents(s2, out), bytes(kib, 0));
  for (std::uint8_t value = 2; value < 6; ++value) {
    sim::pause();
    s1.fill(in, value);
    s2.launch(copy);
    future<bytes> seen = s1.download<std::uint8_t>(out);
    await_issue(s1);
    sim::resume();
    EXPECT_EQ(seen.get(), bytes(kib, value));
  }
  EXPECT_EQ(sim::calls("cudaGraphLaunch"), 4U);
}

TEST_F(graphs, a_buffer_dropped_during_a_capture_outlives_the_graph) {
  const gate begun;
  const gate go_on;
  void* const address = in.data();
  future<graph> captured = s1.capture(
      {},
      [begun, go_on](task& t, view<const std::byte> from, view<std::byte> to) {
        launch_copy(t, to.data(), from.data(), kib);
        begun.open();
        go_on.wait();
      },
      read(in), overwrite(out));
  begun.wait();
  in = {};
  EXPECT_EQ(contents(s2, filled(s2, kib, 2)), bytes(kib, 2));
  go_on.open();

  graph copy = captured.get();
  settle();
  const buffer later = filled(s1, kib, 3);
  EXPECT_NE(later.data(), address);
  s1.launch(copy);
  EXPECT_EQ(contents(s1, out), bytes(kib, 1));
  copy = {};
  settle();
  EXPECT_EQ(gpu.stats().live_bytes, 2 * kib);
}

/// Its destructor waits for the whole device, as a library's does.
struct synchronising {
  ~synchronising() { cudaDeviceSynchronize(); }
};

TEST_F(graphs, calls_that_wait_for_the_device_wait_for_the_end_of_a_capture) {
  start({.virtual_memory = false});
  s2.run([](task& t) { t.resource<synchronising>(); });
  (void)s2.allocate(8 * mib);
  const gate begun;
  const gate go_on;
  future<graph> captured = s1.capture({}, [begun, go_on](task& t) {
    launch_fill(t, t.temporary(kib), 1, kib);
    begun.open();
    go_on.wait();
  });
  begun.wait();

  const std::uint64_t frees = sim::calls("cudaFree");
  future<void> closed = s2.close();
  future<std::size_t> trimmed = gpu.trim();
  const stream third = gpu.make_stream();
  EXPECT_EQ(contents(third, filled(third, 4 * mib, 2)), bytes(4 * mib, 2));
  EXPECT_EQ(sim::calls("cudaFree"), frees);
  EXPECT_EQ(sim::calls("cudaDeviceSynchronize"), 0U);
  go_on.open();
  EXPECT_TRUE(captured.get());
  closed.get();
  EXPECT_GE(trimmed.get(), 8 * mib);
  EXPECT_EQ(sim::calls("cudaDeviceSynchronize"), 2U); // The resource's, and one before the free.
}

TEST_F(graphs, a_capture_waits_for_such_a_call_to_end) {
  s2.run([](task& t) { t.resource<synchronising>(); });
  sim::hold_calls("cudaDeviceSynchronize");
  s2 = {};
  sim::await_calls("cudaDeviceSynchronize", 1);
  future<graph> captured = s1.capture({}, [](task&) {});
  const stream third = gpu.make_stream();
  EXPECT_EQ(contents(third, in), bytes(kib, 1));
  EXPECT_EQ(sim::calls("cudaStreamBeginCapture"), 0U);
  sim::release_calls("cudaDeviceSynchronize");
  s1.launch(captured.get()).sync().get();
}

TEST_F(graphs, captures_go_on_while_other_streams_serve_allocate_and_trim) {
  for (const bool paged : {true, false}) {
    start({.virtual_memory = paged});
    const std::jthread server{[this](const std::stop_token& stop) {
      for (std::size_t round = 0; !stop.stop_requested(); ++round) {
        const stream own = gpu.make_stream();
        own.submit([](task& t) { t.resource<synchronising>(); }, read(in));
        EXPECT_EQ(contents(own, filled(own, (round % 3 * mib) + 1, 9)).back(), 9);
        gpu.trim().get();
      }
    }};
    for (int round = 0; round < 30; ++round) {
      s1.fill(out, 0);
      s2.launch(capture_copy({}, in, out));
      EXPECT_EQ(contents(s1, out), bytes(kib, 1));
    }
  }
}

TEST_F(graphs, a_pool_is_shared_set_aside_and_counted) {
  graph_pool pool = gpu.make_graph_pool();
  buffer second_out = s1.allocate(kib);
  graph first = capture_copy(pool, in, out);
  graph second = capture_copy(pool, in, second_out);
  EXPECT_EQ(gpu.stats().graph_bytes, 4 * mib);

  pool = {};
  first = {};
  settle();
  EXPECT_EQ(gpu.stats().graph_bytes, 4 * mib);
  sim::hold(s2.native());
  s2.launch(std::exchange(second, {}));
  await_issue(s2);
  gpu.trim().get();
  EXPECT_EQ(gpu.stats().graph_bytes, 4 * mib);

  sim::release(s2.native());
  EXPECT_EQ(contents(s1, second_out), bytes(kib, 1));
  settle();
  EXPECT_EQ(gpu.stats().graph_bytes, 0U);
  EXPECT_LT(gpu.stats().reserved_bytes, 4 * mib);
}

TEST_F(graphs, replays_of_one_pool_take_turns_even_from_two_threads) {
  const graph_pool pool = gpu.make_graph_pool();
  const buffer second_in = filled(s1, kib, 2);
  buffer second_out = s1.allocate(kib);
  const graph first = capture_copy(pool, in, out);
  const graph second = capture_copy(pool, second_in, second_out);
  sim::pause();
  const auto replay = [](const stream& on, const graph& which) {
    for (int round = 0; round < 50; ++round)
      on.launch(which);
    await_issue(on);
  };
  {
    const std::jthread rival{replay, s2, second};
    replay(s1, first);
  }
  sim::resume();
  EXPECT_EQ(contents(s1, out), bytes(kib, 1));
  EXPECT_EQ(contents(s1, second_out), bytes(kib, 2));
}

TEST_F(graphs, a_buffer_allocated_in_a_capture_is_an_output_of_each_replay) {
  buffer result;
  graph copy = s1.capture(
                     {},
                     [&](task& t, view<const std::byte> from) {
                       result = s1.allocate(kib);
                       launch_copy(t, result.data(), from.data(), kib);
                     },
                     read(in))
                   .get();
  sim::pause();
  s1.launch(copy);
  future<bytes> first = s2.download<std::uint8_t>(result);
  s1.fill(in, 2);
  s1.launch(copy);
  await_issue(s1);
  sim::resume();
  EXPECT_EQ(first.get(), bytes(kib, 1));
  copy = {};
  settle();
  EXPECT_EQ(contents(s2, result), bytes(kib, 2));
}

TEST_F(graphs, a_capture_reuses_what_it_frees_and_has_a_workspace_of_its_own) {
  void* usual = nullptr;
  s1.run([&](task& t) { usual = t.workspace(kib); });
  const graph made = s1.capture({}, [usual](task& t) {
                         for (int round = 0; round < 20; ++round) {
                           void* const block = t.allocator().allocate(8 * mib);
                           launch_fill(t, block, 1, kib);
                           t.allocator().deallocate(block);
                         }
                         EXPECT_NE(t.workspace(kib), usual);
                         launch_fill(t, t.workspace(kib), 1, kib);
                       }).get();
  EXPECT_LE(gpu.stats().graph_bytes, 10 * mib);
  gpu.trim().get();
  s2.launch(made).sync().get();
}

TEST_F(graphs, a_resource_is_made_outside_the_capture_that_first_needs_it) {
  struct needs_a_quiet_stream {
    explicit needs_a_quiet_stream(task& t) {
      EXPECT_EQ(cudaStreamSynchronize(static_cast<cudaStream_t>(t.native_stream())), cudaSuccess);
    }
  };
  const graph made = s1.capture(
                           {},
                           [](task& t, view<std::byte> to) {
                             launch_fill(t, to.data(), 2, kib);
                             t.resource<needs_a_quiet_stream>();
                             launch_fill(t, to.data(), 3, 1);
                           },
                           overwrite(out))
                         .get();
  EXPECT_EQ(contents(s1, out), bytes(kib, 0));
  s2.launch(made);
  bytes expected(kib, 2);
  expected[0] = 3;
  EXPECT_EQ(contents(s1, out), expected);
}

TEST_F(graphs, a_capture_that_fails_leaves_nothing_and_the_stream_goes_on) {
  const auto give_up = [](task& t) {
    launch_fill(t, t.temporary(mib), 1, kib);
    throw std::runtime_error{"no such layer"};
  };
  EXPECT_ERROR(s1.capture({}, give_up, overwrite(out)).get(), task_failed, "no such layer");
  for (const char* call : {"cudaStreamBeginCapture", "cudaGraphInstantiateWithFlags"}) {
    fail_every_attempt(call, cudaErrorMemoryAllocation);
    EXPECT_ERROR(capture_copy({}, in, out), task_failed, call);
  }
  const auto spoil = [](task& t) {
    cudaStreamSynchronize(static_cast<cudaStream_t>(t.native_stream()));
  };
  EXPECT_ERROR(s1.capture({}, spoil).get(), task_failed, "cudaErrorStreamCaptureInvalidated");
  EXPECT_THAT(sim::take_violations(), ::testing::SizeIs(1));

  EXPECT_EQ(contents(s1, out), bytes(kib, 0));
  settle();
  EXPECT_EQ(gpu.stats().graph_bytes, 0U);
}

TEST_F(graphs, a_call_that_the_driver_lacked_memory_for_is_tried_again) {
  for (const char* call :
       {"cudaStreamBeginCapture", "cudaGraphInstantiateWithFlags", "cudaGraphLaunch"})
    sim::fail_call(call, cudaErrorMemoryAllocation);
  s1.fill(in, 5);
  s1.launch(capture_copy({}, in, out));
  EXPECT_EQ(contents(s1, out), bytes(kib, 5));
}

TEST_F(graphs, a_replay_fails_with_its_input) {
  const graph copy = capture_copy({}, in, out);
  s1.submit([](task&) { throw std::runtime_error{"bad batch"}; }, overwrite(in));
  s2.launch(copy);
  EXPECT_ERROR(contents(s1, out), dependency_failed, "bad batch");
  s1.fill(in, 2);
  s2.launch(copy);
  EXPECT_EQ(contents(s1, out), bytes(kib, 2));
}

TEST_F(graphs, memory_in_a_pool_serves_nobody_else_and_the_error_says_so) {
  start({.limit = 8 * mib});
  const graph copy = capture_copy({}, in, out);
  EXPECT_ERROR(s2.allocate(5 * mib), out_of_memory, "set aside in graph pools");
}

TEST_F(graphs, misuse_is_refused_with_the_reason) {
  const auto nothing = [](task&) {};
  const stream elsewhere = rt->device("cuda:1").make_stream();
  const stream cpu = rt->device("cpu").make_stream();
  EXPECT_ERROR(s1.launch({}), invalid_argument, "empty");
  EXPECT_ERROR(elsewhere.launch(capture_copy({}, in, out)), invalid_argument, "another device");
  EXPECT_ERROR(elsewhere.capture(gpu.make_graph_pool(), nothing), invalid_argument, "the pool");
  EXPECT_ERROR(cpu.capture({}, nothing), not_supported, "cpu has no graphs");
  EXPECT_ERROR(gpu.adopt_stream(nullptr).capture({}, nothing), not_supported, "non-blocking");
}

TEST_F(graphs, a_graph_and_its_pool_may_outlive_the_runtime) {
  const graph_pool pool = gpu.make_graph_pool();
  const graph copy = capture_copy(pool, in, out);
  s2.launch(copy);
  rt.reset();
  expect_simulator_clean();
  EXPECT_ERROR(s2.launch(copy), shut_down, "shut down");
  EXPECT_ERROR(gpu.make_graph_pool(), shut_down, "shut down");
}

TEST_F(graphs, the_streams_own_commands_are_captured_or_refused) {
  const graph made = s1.capture({}, [&](task&) {
                         s1.copy(out, in);
                         EXPECT_ERROR(s1.upload(in, bytes(kib)), not_supported, "capture");
                         EXPECT_ERROR(s1.download(in), not_supported, "capture");
                       }).get();
  EXPECT_EQ(contents(s1, out), bytes(kib, 0));
  s2.launch(made);
  EXPECT_EQ(contents(s1, out), bytes(kib, 1));
}

TEST_F(graphs, what_a_replay_writes_and_then_reads_does_not_keep_an_old_failure) {
  buffer between = s1.allocate(kib);
  const graph made = s1.capture({}, [&](task&) {
                         s1.copy(between, in);
                         s1.copy(out, between);
                       }).get();
  s1.submit([](task&) { throw std::runtime_error{"bad batch"}; }, overwrite(in));
  EXPECT_ERROR(s1.launch(made).sync().get(), dependency_failed, "bad batch");
  s1.fill(in, 2);
  s1.launch(made);
  EXPECT_EQ(contents(s1, out), bytes(kib, 2));
}

} // namespace
} // namespace troupe::testing
