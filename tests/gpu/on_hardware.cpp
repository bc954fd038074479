// troupe on a real GPU: the conformance suite, and work with kernels of our own.

#include "tests/conformance/conformance.hpp"
#include "tests/cuda/host_stream.hpp"
#include "tests/gpu/fixture.hpp"
#include "troupe/cuda/memory_resource.hpp"

#include <numeric>

namespace troupe::testing {

void conformance::SetUp() {
  start();
}

void conformance::TearDown() {
  stop();
  EXPECT_FALSE(a_hold_timed_out());
}

TROUPE_RUN_CONFORMANCE_ON(cuda, "cuda:0");

namespace {

void add_twice(task& t, view<const float> x, view<float> y) {
  kernels::add_scaled(cuda::stream(t), 2, x.data(), y.data(), x.size());
}

void add_twice_by_way_of_a_temporary(task& t, view<const float> x, view<float> y) {
  auto* copied = static_cast<float*>(t.temporary(x.size_bytes()));
  launch_copy(t, copied, x.data(), x.size_bytes());
  kernels::add_scaled(cuda::stream(t), 2, copied, y.data(), x.size());
}

class work : public on_gpu {
protected:
  /// Expects `seen` to be the first `y` plus `times` the first `x`.
  void expect_sum(const std::vector<float>& seen, float times) const {
    std::vector<float> expected = host_y;
    for (std::size_t i = 0; i < count; ++i)
      expected[i] += times * host_x[i];
    EXPECT_TRUE(seen == expected);
  }

  static constexpr std::size_t count = 700'001; // More than a page, and no whole number of blocks.
  const std::vector<float> host_x = small_numbers(count, 1);
  const std::vector<float> host_y = small_numbers(count, 2);
  buffer x = uploaded(s1, host_x);
  buffer y = uploaded(s1, host_y);
};

TROUPE_RUN_ON_BOTH_HEAPS(cuda, work);

TEST_P(work, a_kernel_waits_for_another_streams_and_outlives_its_input) {
  const hold held{s1};
  s1.submit(add_twice, read<float>(x), write<float>(y));
  const mark second = s2.submit(add_twice, read<float>(x), write<float>(y));
  x = {};
  const buffer successor = filled(s1, count * sizeof(float), 0);
  await_issue(s2);
  EXPECT_FALSE(second.finished());
  held.release();
  expect_sum(s2.download<float>(y).get(), 4);
}

TEST_P(work, a_launch_that_the_driver_refuses_fails_its_task_alone) {
  const mark refused =
      s1.submit([](task& t) { kernels::add_scaled(cuda::stream(t), 1, nullptr, nullptr, 0); });
  s1.submit(add_twice, read<float>(x), write<float>(y));
  EXPECT_ERROR(refused.sync().get(), task_failed, "cudaErrorInvalid");
  expect_sum(s1.download<float>(y).get(), 2);
}

TEST_P(work, a_graph_replays_on_any_stream_and_may_go_while_it_is_queued) {
  graph step =
      s1.capture({}, add_twice_by_way_of_a_temporary, read<float>(x), write<float>(y)).get();
  expect_sum(s1.download<float>(y).get(), 0);
  gpu.trim().get();

  s2.launch(step).sync().get(); // The first launch uploads the graph.
  const hold held{s1};
  for (const stream& on : {s1, s2, s1})
    on.launch(step);
  step = {};
  x = {};
  held.release();
  expect_sum(s2.download<float>(y).get(), 8);
}

TEST_P(work, other_streams_allocate_launch_and_trim_during_a_capture) {
  const gate capturing;
  const gate may_end;
  const auto slow = [=](task& t, view<const float> from, view<float> to) {
    add_twice(t, from, to);
    capturing.open();
    may_end.wait();
  };
  future<graph> captured = s1.capture({}, slow, read<float>(x), write<float>(y));
  capturing.wait();
  EXPECT_NO_THROW(EXPECT_EQ(contents(s2, filled(s2, 8 * mib, 3)), bytes(8 * mib, 3)));
  s2.sync().wait();
  future<std::size_t> trimmed = s2.trim();
  if (gpu.properties().virtual_memory) // Segments are freed only once the capture has ended.
    trimmed.wait();
  may_end.open();

  s1.launch(captured.get());
  expect_sum(s1.download<float>(y).get(), 2);
  EXPECT_GE(trimmed.get(), 8 * mib);
}

TEST_P(work, the_hosts_launches_on_an_adopted_stream_are_ordered_with_troupes) {
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  const hold held{s1};
  s1.submit(add_twice, read<float>(x), write<float>(y));

  adopted.record(read(x));
  adopted.record(write(y));
  kernels::add_scaled(host.native, 3, static_cast<const float*>(x.data()),
                      static_cast<float*>(y.data()), count);
  adopted.run(add_twice, read<float>(x), write<float>(y));
  x = {};
  future<std::vector<float>> seen = s2.download<float>(y);
  held.release();
  expect_sum(seen.get(), 7);
  adopted.close().get();
}

TEST_P(work, the_legacy_stream_can_be_adopted) {
  const stream legacy = gpu.adopt_stream(nullptr);
  legacy.run(add_twice, read<float>(x), write<float>(y));
  expect_sum(s2.download<float>(y).get(), 2);
}

TEST_P(work, the_host_captures_and_replays_a_graph_over_troupes_memory) {
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  capture_scope scope{adopted, {}};
  TROUPE_CHECKED(cudaStreamBeginCapture, host.native, cudaStreamCaptureModeGlobal);
  EXPECT_NO_THROW(adopted.run(add_twice_by_way_of_a_temporary, read<float>(x), write<float>(y)));
  TROUPE_CHECKED(cudaStreamEndCapture, host.native, &captured);
  graph kept = scope.end();
  TROUPE_CHECKED(cudaGraphInstantiateWithFlags, &executable, captured, 0);

  for (int round = 0; round < 3; ++round) {
    adopted.record(kept);
    TROUPE_CHECKED(cudaGraphLaunch, executable, host.native);
  }
  expect_sum(s2.download<float>(y).get(), 6);

  TROUPE_CHECKED(cudaGraphExecDestroy, executable);
  TROUPE_CHECKED(cudaGraphDestroy, captured);
  kept = {};
  adopted.close().get();
}

TEST_P(work, either_gpu_copies_to_its_peer_after_the_writer_has_finished) {
  if (rt.devices().size() < 3)
    GTEST_SKIP() << "there is one GPU";
  const stream far = rt.device("cuda:1").make_stream();
  buffer there = far.allocate(y.size());
  buffer back = s2.allocate(y.size());
  far.copy(there, y); // The first copy sets up peer access, which may wait for both devices.
  s2.copy(back, there).sync().get();

  float times = 0;
  for (const stream& copier : {s2, far}) {
    const hold held{s1};
    s1.submit(add_twice, read<float>(x), write<float>(y));
    copier.copy(there, y);
    const mark returned = copier.copy(back, there);
    EXPECT_FALSE(returned.finished());
    held.release();
    times += 2;
    expect_sum(far.download<float>(there).get(), times);
    expect_sum(s1.download<float>(back).get(), times);
  }
}

TEST_P(work, eigen_reduces_and_broadcasts_in_tasks_and_in_a_graph) {
  if (kernels::simulated())
    GTEST_SKIP() << "the stand-in cannot run Eigen's kernels";
  std::vector<float> weights = host_x;
  for (float& each : weights)
    each += 5;
  const float total = std::accumulate(weights.begin(), weights.end(), 0.F); // Below 2^24, so exact.
  s1.upload(x, weights);

  const auto normalise = [](task& t, view<const float> in, view<float> out) {
    launch_fill(t, t.workspace(4 * kib), 0xff, 4 * kib); // As another library might leave it.
    kernels::normalise(t, in.data(), out.data(), static_cast<int>(in.size()));
  };
  const auto expect_shares = [&] {
    const std::vector<float> seen = s2.download<float>(y).get();
    for (std::size_t i = 0; i < count; ++i)
      ASSERT_FLOAT_EQ(seen[i], weights[i] / total) << "at " << i;
    s2.fill(y, 0);
  };

  s1.submit(normalise, read<float>(x), overwrite<float>(y));
  expect_shares();
  const graph step = s2.capture({}, normalise, read<float>(x), overwrite<float>(y)).get();
  for (const stream& on : {s1, s2}) {
    on.launch(step);
    expect_shares();
  }
}

TEST_P(work, what_cccl_frees_in_a_strangers_capture_comes_back_with_the_graph) {
  if (kernels::simulated())
    GTEST_SKIP() << "the stand-in has no user objects";
  const runtime small{{.limit = 8 * mib, .virtual_memory = GetParam()}};
  const stream own = small.device("cuda:0").make_stream();
  const cuda::memory_resource resource{own.allocator()};
  const host_stream stranger;
  cudaGraph_t captured = nullptr;
  TROUPE_CHECKED(cudaStreamBeginCapture, stranger.native, cudaStreamCaptureModeGlobal);
  void* const block = resource.allocate(stranger.native, kib);
  stranger.fill(block, 1, kib);
  resource.deallocate(stranger.native, block, kib);
  TROUPE_CHECKED(cudaStreamEndCapture, stranger.native, &captured);
  EXPECT_EQ(own.device().stats().live_bytes, kib);
  TROUPE_CHECKED(cudaGraphDestroy, captured);
  EXPECT_TRUE(own.async_allocate(8 * mib, {.timeout = std::chrono::seconds{5}}).get());
}

TEST_P(work, thrust_takes_its_temporaries_from_a_streams_allocator) {
  if (kernels::simulated())
    GTEST_SKIP() << "the stand-in cannot run Thrust's kernels";
  std::vector<float> totals(count); // Small whole numbers, so exact in any order.
  std::partial_sum(host_x.begin(), host_x.end(), totals.begin());

  x.idle().get();
  const std::size_t reserved = gpu.stats().reserved_bytes;
  EXPECT_EQ(kernels::total(s2.allocator(), static_cast<const float*>(x.data()), count),
            totals.back());
  EXPECT_GT(gpu.stats().peak_reserved_bytes, reserved);

  s2.submit([](task& t, view<float> all) { kernels::running_totals(t, all.data(), count); },
            write<float>(x));
  EXPECT_TRUE(s1.download<float>(x).get() == totals);
}

} // namespace
} // namespace troupe::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  return troupe::testing::prepare_gpu() ? RUN_ALL_TESTS() : troupe::testing::no_gpu;
}
