// What the driver or a library takes for itself, while troupe's cache holds all the memory.

#include "tests/full_driver/full_driver.hpp"

namespace troupe::testing {
namespace {

TEST_P(full_driver, the_cache_gives_way_to_a_handle_in_a_task_or_a_run) {
  start({});
  fill_cache();
  s.submit(GetParam().make_handle).sync().get();
  EXPECT_EQ(s.stats().resources, 1U);

  s.close().get();
  s = gpu.make_stream();
  fill_cache();
  s.run(GetParam().make_handle).sync().get();
  EXPECT_EQ(s.stats().resources, 1U);
}

TEST_P(full_driver, so_do_finished_blocks_that_the_threshold_keeps) {
  start({}, card_bytes);
  const stream user = gpu.make_stream();
  std::vector<buffer> all = take_all();
  {
    const hold held{user};
    for (buffer& each : all)
      user.submit([](task&) {}, write(each));
    all.clear();
  }
  gpu.sync().get();
  ASSERT_EQ(gpu.stats().pending_bytes, card_bytes);
  s.run(GetParam().make_handle);
  EXPECT_EQ(s.stats().resources, 1U);
}

TEST_P(full_driver, live_buffers_do_not_and_then_only_that_task_fails) {
  start({});
  std::vector<buffer> all = take_all();
  EXPECT_ERROR(s.submit(GetParam().make_handle).sync().get(), task_failed, "reate");
  EXPECT_EQ(gpu.stats().live_bytes, card_bytes);
  all.clear();
  s.submit(GetParam().make_handle).sync().get();
}

TEST_P(full_driver, streams_that_make_their_handles_at_once_all_get_them) {
  start({});
  std::vector<stream> streams(4);
  std::ranges::generate(streams, [this] { return gpu.make_stream(); });
  fill_cache();

  // Segments cannot be freed until this ends, so all but one find the cache gone already.
  const hold busy{s};
  const std::uint64_t before = sim::calls(GetParam().create_handle);
  std::vector<mark> made;
  made.reserve(streams.size());
  for (const stream& each : streams)
    made.push_back(each.submit(GetParam().make_handle));
  sim::await_calls(GetParam().create_handle, before + streams.size());
  busy.release();
  for (const mark& each : made)
    EXPECT_NO_THROW(each.sync().get());
}

TEST_P(full_driver, the_cache_gives_way_to_a_stream) {
  start({.stream_bytes = 2 * mib});
  std::vector<buffer> all = take_all();
  EXPECT_ERROR(gpu.make_stream(), out_of_memory, "making a stream");
  all.clear();
  EXPECT_TRUE(gpu.make_stream());
}

TEST_P(full_driver, making_a_stream_waits_for_no_queued_work) {
  start({.stream_bytes = 2 * mib});
  const hold busy{s};
  s.run([](task&) {}); // So that the device has the hold.
  fill_cache();
  if (!gpu.properties().virtual_memory) {
    for (int attempt = 0; attempt < 2; ++attempt)
      EXPECT_ERROR(gpu.make_stream(), would_block, "cached segments must be freed first");
    busy.release();
    gpu.sync().get();
  }
  EXPECT_TRUE(gpu.make_stream());
}

TEST_P(full_driver, the_cache_gives_way_to_an_event) {
  start({.event_bytes = 2 * mib});
  fill_cache();

  // A command that has no event is waited for instead, so none waits for a segment to be freed.
  while (sim::in_use(0).events == 0)
    s.submit([](task&) {}).sync().get();
  EXPECT_GE(sim::calls(GetParam().create_event), 2U);
  if (gpu.properties().virtual_memory) {
    EXPECT_EQ(sim::calls("cudaStreamSynchronize"), 0U);
  }
}

TEST_P(full_driver, the_cache_gives_way_to_a_graph) {
  if (!GetParam().has_graphs)
    GTEST_SKIP() << "it has no graphs";
  start({.graph_bytes = 8 * mib});
  buffer out = filled(s, kib, 0);
  fill_cache();
  const auto set = [](task& t, view<std::byte> to) { launch_fill(t, to.data(), 7, kib); };
  s.launch(s.capture({}, set, overwrite(out)).get());
  EXPECT_EQ(contents(s, out), bytes(kib, 7));
}

TEST_P(full_driver, captures_that_each_need_a_handle_do_not_wait_for_each_other) {
  if (!GetParam().has_graphs)
    GTEST_SKIP() << "it has no graphs";
  start({});
  const std::array streams{s, gpu.make_stream()};
  std::array outs{filled(s, kib, 0), filled(s, kib, 0)};
  fill_cache();

  const std::array<gate, 2> begun;
  std::vector<future<graph>> captured;
  for (const std::size_t own : {0U, 1U}) {
    const auto body = [begun, own](task& t, view<std::byte> to) {
      launch_fill(t, to.data(), 1, kib);
      begun.at(own).open();
      begun.at(1 - own).wait();
      GetParam().make_handle(t);
      launch_fill(t, to.data(), 2, 1);
    };
    captured.push_back(streams.at(own).capture({}, body, overwrite(outs.at(own))));
  }
  for (const std::size_t own : {0U, 1U}) {
    s.launch(captured.at(own).get());
    const bytes seen = contents(s, outs.at(own));
    EXPECT_EQ(std::pair(seen.front(), seen.back()), (std::pair<std::uint8_t, std::uint8_t>{2, 1}));
  }
}

} // namespace
} // namespace troupe::testing
