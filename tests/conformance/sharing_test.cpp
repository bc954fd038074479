// Memory that passes between streams, and blocks that their own stream reuses at once.

#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

TEST_P(conformance, a_new_stream_takes_an_idle_ones_cache_with_no_call_to_the_driver) {
  s1.fill(use(s1.allocate(4 * unit)), 1);
  settle();
  const device_stats before = dev.stats();
  const buffer moved = filled(s2, 4 * unit, 2);
  EXPECT_EQ(dev.stats().reserved_bytes, before.reserved_bytes);
  EXPECT_EQ(dev.stats().driver_calls, before.driver_calls);
  EXPECT_EQ(moved.stream(), s2);
}

TEST_P(conformance, a_stream_grows_rather_than_take_memory_that_work_may_touch) {
  const hold held{s1};
  buffer busy = filled(s1, 4 * unit, 1);
  const void* address = busy.data();
  busy = {};
  const buffer other = filled(s2, 4 * unit, 2);
  EXPECT_NE(other.data(), address);
  held.release();
  settle();
  EXPECT_EQ(contents(s2, other), bytes(4 * unit, 2));
}

TEST_P(conformance, a_range_that_changes_stream_is_still_cleared_for_the_next_tenant) {
  const budget a = dev.make_budget("a", 8 * unit);
  const budget b = dev.make_budget("b", 8 * unit);
  buffer written = s1.allocate(4 * unit, a);
  const void* address = written.data();
  s1.fill(written, 0x5E);
  written = {};
  settle();
  const buffer moved = s2.allocate(4 * unit, b);
  EXPECT_EQ(moved.data(), address);
  EXPECT_EQ(contents(s2, moved), bytes(4 * unit, 0));
}

TEST_P(conformance, streams_with_few_small_blocks_share_a_page_which_leaves_with_the_last) {
  std::vector<stream> streams;
  std::vector<buffer> kept;
  while (streams.size() < 16)
    kept.push_back(streams.emplace_back(dev.make_stream()).allocate(256));
  EXPECT_EQ(dev.stats().reserved_bytes, unit);
  kept.resize(1);
  flush();
  EXPECT_EQ(dev.trim().get(), 0U);
  kept.clear();
  EXPECT_EQ(dev.trim().get(), unit);
}

TEST_P(conformance, a_task_reuses_the_buffers_that_it_drops_and_the_last_ones_temporaries) {
  const hold held{s2};
  s1.wait(s2.submit([](task&) {})); // So that on a GPU none of the tasks finishes before the next.
  for (int count = 0; count < 8; ++count) {
    s1.submit([&](task& t) {
      launch_fill(t, t.temporary(unit), 1, unit);
      for (int inner = 0; inner < 8; ++inner)
        launch_fill(t, s1.allocate(2 * unit).data(), 2, 0);
    });
  }
  held.release();
  settle();
  EXPECT_LE(dev.stats().peak_reserved_bytes, 3 * unit);
}

TEST_P(conformance, a_charged_block_serves_its_stream_at_once_and_is_refunded_with_its_work) {
  if (!asynchronous())
    GTEST_SKIP() << "the host may touch a block of the CPU, so that waits for its work";
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  const hold held{s1};
  buffer first = s1.allocate(2 * unit, tenant);
  const void* address = first.data();
  const mark written = s1.fill(first, 1);
  first = {};
  EXPECT_EQ(dev.stats().pending_bytes, 0U);
  EXPECT_EQ(tenant.stats().used_bytes, 2 * unit);
  EXPECT_EQ(s1.allocate(2 * unit).data(), address);

  const future<void> drained = dev.drain();
  flush();
  EXPECT_FALSE(drained.ready());
  held.release();
  written.sync().get();
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_refund_waits_for_the_blocks_own_work_and_no_other) {
  const budget tenant = dev.make_budget("tenant", unit);
  buffer used = s1.allocate(unit, tenant);
  const hold writer{s2};
  const mark written = s2.fill(used, 1);
  const hold unrelated{s1};
  s1.wait(written);
  used = {};
  writer.release();
  written.sync().get();
  dev.drain().get();
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_waiter_beside_a_reservation_in_use_is_woken_by_what_can_help_it) {
  start({.limit = 8 * unit});
  const budget reserved = dev.make_budget("tenant", 8 * unit).reserve(2 * unit).get();
  buffer plain = s1.allocate(4 * unit);
  future<buffer> waiting = s2.async_allocate(4 * unit);
  for (int count = 0; count < 100; ++count)
    (void)s1.allocate(unit, reserved);
  flush();
  EXPECT_FALSE(waiting.ready());
  EXPECT_FALSE(s1.try_allocate(3 * unit)); // What the reservation has cached is its own.
  plain = {};
  EXPECT_EQ(waiting.get().size(), 4 * unit);
}

} // namespace
} // namespace troupe::testing
