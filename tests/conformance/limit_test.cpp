// Changing a device's limit, and looking at what it holds.

#include "tests/conformance/conformance.hpp"

#include <algorithm>

namespace troupe::testing {
namespace {

/// Unlike the reserved bytes, this leaves out segments that the reaper has yet to free.
std::size_t held_bytes(const device& on) {
  std::size_t total = 0;
  for (const block_info& each : on.blocks())
    total += each.bytes;
  return total;
}

TEST_P(conformance, a_lower_limit_takes_idle_memory_and_leaves_live_buffers) {
  start({.limit = 16 * unit});
  const buffer kept = filled(s1, 4 * unit, 7);
  (void)s2.allocate(8 * unit);
  settle();

  dev.set_limit(2 * unit);
  EXPECT_EQ(dev.stats().limit_bytes, 2 * unit);
  EXPECT_EQ(held_bytes(dev), 4 * unit);
  EXPECT_ERROR(s2.allocate(unit), out_of_memory, "limit 4.00 MiB");
  EXPECT_EQ(contents(s1, kept), bytes(4 * unit, 7));
}

TEST_P(conformance, a_lower_limit_leaves_no_cache_above_it) {
  start({.limit = 16 * unit});
  (void)s1.allocate(3 * unit);
  (void)s2.allocate(3 * unit);
  settle();
  dev.set_limit(3 * unit);
  EXPECT_EQ(held_bytes(dev), 3 * unit);
}

TEST_P(conformance, a_new_limit_grants_or_fails_those_who_wait) {
  start({.limit = 4 * unit});
  const buffer kept = s1.allocate(3 * unit);
  future<buffer> first = s2.async_allocate(2 * unit);
  future<buffer> too_large = s2.async_allocate(4 * unit);
  flush();

  dev.set_limit(3 * unit);
  EXPECT_ERROR(too_large.get(), out_of_memory, "the new limit");
  EXPECT_FALSE(first.ready());
  dev.set_limit(5 * unit);
  EXPECT_EQ(first.get().size(), 2 * unit);
}

TEST_P(conformance, a_limit_cannot_be_lowered_under_a_reservation) {
  start({.limit = 8 * unit});
  const budget reserved = dev.make_budget("tenant", 8 * unit).reserve(4 * unit).get();
  EXPECT_ERROR(dev.set_limit(3 * unit), would_block, "reservations");
  dev.set_limit(4 * unit);
  EXPECT_EQ(s1.allocate(4 * unit, reserved).size(), 4 * unit);
}

TEST_P(conformance, the_peak_can_be_reset) {
  const buffer kept = s1.allocate(2 * unit);
  (void)s2.allocate(4 * unit);
  settle();
  dev.trim().get();
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 6 * unit);
  dev.reset_peaks();
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 2 * unit);
}

TEST_P(conformance, the_blocks_cover_the_reserved_memory_and_say_what_each_is) {
  const buffer small = s1.allocate(1000);
  const hold held{s2};
  buffer dropped = s1.allocate(2 * unit);
  void* const dropped_address = dropped.data();
  s2.fill(dropped, 1);
  dropped = {};

  const std::vector<block_info> all = dev.blocks();
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &block_info::address));
  EXPECT_EQ(held_bytes(dev), dev.stats().reserved_bytes);

  const auto live = std::ranges::find(all, small.data(), &block_info::address);
  const auto pending = std::ranges::find(all, dropped_address, &block_info::address);
  ASSERT_TRUE(live != all.end() && pending != all.end());
  EXPECT_EQ(std::tuple(live->state, live->bytes, live->requested_bytes, live->for_small_blocks),
            std::tuple(block_info::live, 1024U, 1000U, true));
  EXPECT_EQ(live->native_stream, s1.native());
  EXPECT_EQ(std::pair((live + 1)->state, (live + 1)->segment),
            std::pair(block_info::cached, live->segment));
  EXPECT_EQ(std::pair(pending->state, pending->for_small_blocks),
            std::pair(block_info::pending, false));
}

} // namespace
} // namespace troupe::testing
