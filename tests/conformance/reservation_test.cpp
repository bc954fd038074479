// Reservations own their memory, grow and shrink, and are preempted when all of them wait.

#include "tests/conformance/conformance.hpp"

#include <algorithm>
#include <thread>

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

/// Fills the device with blocks of that size.
std::vector<buffer> fill_device(const stream& on, std::size_t size) {
  std::vector<buffer> all;
  while (auto next = on.try_allocate(size))
    all.push_back(std::move(*next));
  std::ranges::sort(all, {}, &buffer::data);
  return all;
}

/// The same, but it keeps only one block in so many.
std::vector<buffer> scatter(const stream& on, std::size_t size, std::size_t one_in) {
  std::vector<buffer> all = fill_device(on, size);
  std::vector<buffer> kept;
  for (std::size_t index = 0; index < all.size(); index += one_in)
    kept.push_back(std::move(all[index]));
  return kept;
}

TEST_P(conformance, a_reservation_waits_until_one_block_of_its_size_fits) {
  start({.limit = 64 * mib});
  std::vector<buffer> scattered = scatter(s1, 16 * kib, 8);
  ASSERT_EQ(dev.stats().live_bytes, 8 * mib);
  future<budget> waiting = dev.make_budget("tenant", 64 * mib).reserve(32 * mib);
  flush();
  EXPECT_FALSE(waiting.ready());

  scattered.resize(scattered.size() / 4);
  const budget reserved = waiting.get();
  const std::vector<buffer> others = scatter(s1, 16 * kib, 2);
  for (const std::size_t size : {2 * mib, 32 * mib, kib, 31 * mib})
    for (const stream& on : {s1, s2})
      EXPECT_EQ(on.allocate(size, reserved).size(), size);
}

TEST_P(conformance, a_reservation_can_be_spent_to_the_last_byte_from_any_streams) {
  start({.limit = 8 * unit});
  const budget reserved = dev.make_budget("tenant", 8 * unit).reserve(3 * unit + kib).get();
  const std::vector<buffer> others = fill_device(s2, 64 * kib);
  const std::array streams{s1, s2, dev.make_stream()};
  std::mt19937_64 random = seeded_random();
  std::vector<buffer> own;
  for (std::size_t left = 3 * unit + kib; left != 0; left -= own.back().size()) {
    const std::size_t size = std::min<std::size_t>(left, kib << random() % 11);
    own.push_back(streams[random() % streams.size()].allocate(size, reserved));
  }
  own.clear();
  EXPECT_TRUE(s2.try_allocate(3 * unit + kib, reserved));
}

TEST_P(conformance, a_reservation_takes_its_memory_first_and_keeps_it_through_a_trim) {
  budget reserved = dev.make_budget("tenant", 4 * unit).reserve(4 * unit).get();
  EXPECT_EQ(dev.trim().get(), 0U);
  const device_stats before = dev.stats();
  EXPECT_EQ(before.reserved_bytes, 4 * unit);
  EXPECT_EQ(before.live_bytes, 0U);
  (void)s1.allocate(4 * unit, reserved);
  EXPECT_EQ(dev.stats().driver_calls, before.driver_calls);
  reserved = {};
  EXPECT_EQ(dev.trim().get(), 4 * unit);
}

TEST_P(conformance, small_reservations_share_pages) {
  const budget tenant = dev.make_budget("tenant", SIZE_MAX);
  std::vector<future<budget>> all(1000);
  std::ranges::generate(all, [&] { return tenant.reserve(100 * kib); });
  for (const future<budget>& each : all)
    each.wait();
  EXPECT_LE(dev.stats().reserved_bytes, all.size() * 100 * kib * 11 / 10);
}

TEST_P(conformance, reservations_that_come_and_go_reuse_their_memory) {
  const budget tenant = dev.make_budget("tenant", SIZE_MAX);
  for (int round = 0; round < 50; ++round) {
    const buffer outlives = s1.allocate(unit, tenant.reserve(2 * unit).get());
    (void)s1.allocate(kib);
  }
  EXPECT_LE(dev.stats().peak_reserved_bytes, 5 * unit);
}

TEST_P(conformance, a_block_that_its_own_holes_cannot_take_leaves_a_reservation_whole) {
  start({.limit = 12 * unit});
  const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(4 * unit).get();
  std::array<buffer, 4> own;
  std::ranges::generate(own, [&] { return s1.allocate(unit, reserved); });
  own[0] = {};
  own[2] = {};
  own[0] = s1.allocate(2 * unit, reserved);
  own = {};
  const std::vector<buffer> others = scatter(s2, 16 * kib, 2);
  EXPECT_TRUE(s1.try_allocate(4 * unit, reserved));
}

TEST_P(conformance, on_a_full_device_a_reservation_exchanges_its_holes_for_a_block) {
  start({.limit = 4 * unit});
  const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(0).get();
  std::array<buffer, 4> own;
  for (buffer& each : own) {
    reserved.resize(reserved.stats().limit_bytes + unit).get();
    each = s1.allocate(unit, reserved);
  }
  own[0] = {};
  own[2] = {};
  const future<buffer> other = s2.async_allocate(unit);
  EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
  flush();
  EXPECT_FALSE(other.ready());
  EXPECT_TRUE(s2.try_allocate(2 * unit, reserved));
}

TEST_P(conformance, shrinking_is_immediate_and_stops_at_what_is_in_use) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  const budget reserved = tenant.reserve(4 * unit).get();
  const buffer own = s1.allocate(unit, reserved);
  future<buffer> other = s2.async_allocate(3 * unit);
  EXPECT_TRUE(reserved.resize(2 * unit).ready());
  EXPECT_EQ(tenant.stats().used_bytes, 2 * unit);
  flush();
  EXPECT_FALSE(other.ready());
  reserved.resize(0).get();
  EXPECT_EQ(reserved.stats().limit_bytes, unit);
  EXPECT_EQ(dev.stats().promised_bytes, 0U);
  EXPECT_TRUE(other.get());
  EXPECT_ERROR(s1.allocate(1, reserved), over_budget, "its reservation");
}

TEST_P(conformance, what_queued_work_holds_of_a_shrunk_reservation_goes_when_that_ends) {
  for (const std::size_t kept : {std::size_t{0}, unit}) {
    start({.limit = 2 * unit});
    const budget tenant = dev.make_budget("tenant", 2 * unit);
    const budget reserved = tenant.reserve(2 * unit).get();
    const hold held{s1};
    buffer own = s1.allocate(2 * unit, reserved);
    s1.fill(own, 1);
    own = {};
    reserved.resize(0).get();
    reserved.resize(kept).get();
    EXPECT_EQ(reserved.stats().limit_bytes, 2 * unit);
    future<buffer> other = s2.async_allocate(2 * unit - kept, {.budget = &tenant});
    held.release();
    EXPECT_TRUE(other.get());
    EXPECT_EQ(reserved.stats().limit_bytes, kept);
  }
}

TEST_P(conformance, a_reservation_that_has_grown_has_room_for_one_block_of_its_unspent_bytes) {
  start({.limit = 16 * unit});
  const budget reserved = dev.make_budget("tenant", 16 * unit).reserve(2 * unit).get();
  const buffer own = s1.allocate(unit, reserved);
  const buffer in_the_way = s2.allocate(unit);
  reserved.resize(5 * unit).get();
  const std::vector<buffer> others = scatter(s2, 16 * kib, 2);
  EXPECT_TRUE(s1.try_allocate(4 * unit, reserved));
}

TEST_P(conformance, an_unused_reservation_that_grows_by_a_little_stays_in_one_piece) {
  start({.limit = 8 * unit});
  const budget reserved = dev.make_budget("tenant", 8 * unit).reserve(unit + kib).get();
  const budget in_the_way = dev.make_budget("other", 8 * unit).reserve(unit + kib).get();
  reserved.resize(unit + 2 * kib).get();
  flush();
  const std::vector<buffer> others = scatter(s2, 64 * kib, 2);
  EXPECT_TRUE(s1.try_allocate(unit + 2 * kib, reserved));
}

TEST_P(conformance, an_unused_reservation_can_grow_to_the_whole_device) {
  start({.limit = 4 * unit});
  const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(3 * unit).get();
  reserved.resize(4 * unit).get();
  EXPECT_TRUE(s1.try_allocate(4 * unit, reserved));
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 4 * unit);
}

TEST_P(conformance, growth_goes_before_new_requests_of_its_priority) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  const budget growing = tenant.reserve(unit, {.priority = 1}).get();
  const buffer own = s1.allocate(unit, growing);
  std::array<budget, 3> others;
  std::ranges::generate(others, [&] { return tenant.reserve(unit).get(); });
  const future<budget> earlier = tenant.reserve(unit, {.priority = 1});
  const future<void> growth = growing.resize(2 * unit);
  const future<budget> urgent = tenant.reserve(unit, {.priority = 2});
  others[0] = {};
  urgent.wait();
  EXPECT_FALSE(growth.ready());
  others[1] = {};
  growth.wait();
  EXPECT_EQ(growing.stats().limit_bytes, 2 * unit);
  EXPECT_FALSE(earlier.ready());
}

TEST_P(conformance, growth_that_fails_leaves_the_size) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  budget reserved = tenant.reserve(unit).get();
  budget other = tenant.reserve(2 * unit).get();
  EXPECT_ERROR(reserved.resize(4 * unit).get(), over_budget, "grow a reservation to 8.00 MiB");
  EXPECT_ERROR(reserved.resize(SIZE_MAX).get(), over_budget, "more than");
  EXPECT_ERROR(reserved.resize(2 * unit, {.timeout = 0s}).get(), timed_out, "\"tenant\"");
  EXPECT_TRUE(reserved.resize(2 * unit).cancel());
  EXPECT_ERROR(tenant.resize(unit), invalid_argument, "only a reservation");
  EXPECT_ERROR(reserved.resize(unit, {.budget = &tenant}), invalid_argument, "name none");
  EXPECT_ERROR(reserved.set_limit(unit), invalid_argument, "resize it");
  EXPECT_EQ(reserved.stats().limit_bytes, unit);

  future<void> orphan = reserved.resize(2 * unit);
  flush();
  reserved = {};
  EXPECT_ERROR(orphan.get(), cancelled, "ended");
  other = {};
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_reservation_keeps_its_range_while_it_has_no_hope_of_a_larger_one) {
  start({.limit = 5 * unit});
  const budget reserved = dev.make_budget("tenant", 5 * unit).reserve(2 * unit).get();
  const budget in_the_way = dev.make_budget("other", 5 * unit).reserve(3 * unit).get();
  in_the_way.resize(2 * unit).get();
  const hold busy{s2};
  const future<void> growth = reserved.resize(3 * unit);
  flush();
  EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
}

TEST_P(conformance, a_reservation_that_gave_up_its_segment_to_grow_gets_one_range_back) {
  start({.limit = 7 * unit});
  const budget reserved = dev.make_budget("tenant", 7 * unit).reserve(2 * unit).get();
  const budget other = dev.make_budget("other", 7 * unit);
  const std::array halves{other.reserve(2 * unit).get(), other.reserve(2 * unit).get()};
  for (const budget& each : halves)
    each.resize(unit).get();
  const hold busy{s2};
  const future<void> growth = reserved.resize(3 * unit);
  flush();
  growth.cancel();
  busy.release();
  settle();
  const std::vector<buffer> others = s2.async_allocate({unit, unit}).get();
  const std::vector<buffer> rest = fill_device(s2, unit);
  EXPECT_TRUE(s1.async_allocate(2 * unit, {.budget = &reserved}).get());
}

TEST_P(conformance, a_new_share_gets_nothing_of_what_a_reservation_offers_in_an_exchange) {
  for (int round = 0; round < 8; ++round) {
    start({.limit = 4 * unit});
    const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(0).get();
    std::array<buffer, 4> own;
    for (buffer& each : own) {
      reserved.resize(reserved.stats().limit_bytes + unit).get();
      each = s1.allocate(unit, reserved);
    }
    const budget late = dev.make_budget("late", 4 * unit, {.guaranteed = 2 * unit});
    own[0] = {};
    own[2] = {};
    own[0] = s1.async_allocate(2 * unit, {.budget = &reserved}).get();
    EXPECT_FALSE(s2.try_allocate(unit, late));
  }
}

TEST_P(conformance, a_growth_that_races_its_cancellation_is_made_whole_or_not_at_all) {
  const budget reserved = dev.make_budget("tenant", 2 * unit).reserve(kib).get();
  for (int round = 0; round < 200; ++round) {
    const future<void> growth = reserved.resize(2 * kib);
    for (int pause = 0; pause < round % 16; ++pause)
      std::this_thread::yield();
    const bool cancelled = growth.cancel();
    growth.wait();
    for (int look = 0; look < 2; ++look, flush())
      ASSERT_EQ(reserved.stats().limit_bytes, cancelled ? kib : 2 * kib);
    reserved.resize(kib).get();
  }
}

TEST_P(conformance, several_growths_of_one_reservation_give_the_largest_size) {
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const budget reserved = tenant.reserve(unit).get();
  budget other = tenant.reserve(2 * unit).get();
  std::array asked{reserved.resize(2 * unit), reserved.resize(3 * unit), reserved.resize(2 * unit)};
  other = {};
  for (future<void>& each : asked)
    each.get();
  EXPECT_EQ(reserved.stats().limit_bytes, 3 * unit);
  EXPECT_EQ(tenant.stats().used_bytes, 3 * unit);
}

TEST_P(conformance, a_reservations_new_size_grants_or_fails_those_who_wait_in_it) {
  const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(2 * unit).get();
  const buffer own = s1.allocate(unit, reserved);
  future<buffer> waiting = s1.async_allocate(2 * unit, {.budget = &reserved});
  flush();
  reserved.resize(3 * unit).get();
  EXPECT_TRUE(waiting.get());

  waiting = s1.async_allocate(3 * unit, {.budget = &reserved});
  flush();
  reserved.resize(2 * unit).get();
  EXPECT_ERROR(waiting.get(), over_budget, "the new limit of its reservation");
}

TEST_P(conformance, when_all_wait_to_grow_the_lowest_and_youngest_alone_is_preempted) {
  for (const bool device_is_full : {false, true}) {
    start({.limit = (device_is_full ? 5 : 16) * unit});
    const buffer weights = s1.allocate(unit);
    const budget first = dev.make_budget("first", 4 * unit);
    const budget second = device_is_full ? dev.make_budget("second", 4 * unit) : first;
    std::array held{first.reserve(unit).get(), second.reserve(unit).get(),
                    first.reserve(unit).get(), second.reserve(unit, {.priority = 1}).get()};
    std::array<buffer, 4> spent;
    std::array<future<void>, 4> growths;
    for (const std::size_t each : {2U, 0U, 1U, 3U}) {
      spent[each] = s1.allocate(unit, held[each]);
      flush();
      EXPECT_EQ(dev.stats().waiters,
                static_cast<std::size_t>(std::ranges::count_if(growths, &future<void>::valid)));
      growths[each] = held[each].resize(2 * unit);
    }
    EXPECT_ERROR(growths[2].get(), preempted, "all 4 reservations");
    EXPECT_ERROR(held[2].resize(2 * unit, {.priority = 9}).get(), preempted, "");

    // Its buffer outlives it, and then queued work holds that.
    held[2] = {};
    const hold busy{s2};
    s2.fill(spent[2], 1);
    flush();
    spent[2] = {};
    flush();
    EXPECT_EQ(dev.stats().waiters, 3U);
    busy.release();
    growths[3].get();
    flush();
    EXPECT_EQ(dev.stats().waiters, 2U);
    EXPECT_EQ(held[3].stats().limit_bytes, 2 * unit);
  }
}

TEST_P(conformance, a_full_budget_finds_its_victim_behind_a_request_that_waits_for_the_device) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  const std::array held{tenant.reserve(2 * unit).get(), tenant.reserve(2 * unit).get()};
  const future<buffer> ahead = s1.async_allocate(unit, {.priority = 1});
  const future<void> older = held[0].resize(3 * unit);
  EXPECT_ERROR(held[1].resize(3 * unit).get(), preempted, "all 2 reservations");
}

TEST_P(conformance, a_budget_waits_no_longer_for_an_ended_reservation_whose_buffers_have_gone) {
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const std::array held{tenant.reserve(unit).get(), tenant.reserve(unit).get()};
  buffer outlives = s1.allocate(unit, tenant.reserve(unit).get());
  const future<void> older = held[0].resize(3 * unit);
  future<void> younger = held[1].resize(3 * unit);
  flush();
  EXPECT_FALSE(younger.ready());
  outlives = {};
  EXPECT_ERROR(younger.get(), preempted, "all 2 reservations");
}

TEST_P(conformance, nobody_is_preempted_while_queued_work_can_help) {
  for (const bool device_is_full : {false, true}) {
    start({.limit = (device_is_full ? 3 : 16) * unit});
    const budget tenant = dev.make_budget("tenant", 3 * unit);
    const std::array held{tenant.reserve(unit).get(), tenant.reserve(unit).get()};
    const std::array spent{s1.allocate(unit, held[0]), s1.allocate(unit, held[1])};
    const hold busy{s2};
    {
      buffer passing = device_is_full ? s2.allocate(unit) : s2.allocate(unit, tenant);
      s2.fill(passing, 1);
    }
    std::array growths{held[1].resize(2 * unit), held[0].resize(2 * unit)};
    flush();
    EXPECT_EQ(dev.stats().waiters, 2U);
    busy.release();
    growths[0].get();
  }
}

TEST_P(conformance, nobody_is_preempted_for_want_of_a_block_that_was_dropped_after_the_last_try) {
  start({.limit = 3 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const std::array held{tenant.reserve(unit).get(), tenant.reserve(unit).get()};
  const std::array spent{s1.allocate(unit, held[0]), s1.allocate(unit, held[1])};
  const hold busy{s2};
  buffer passing = s1.allocate(unit);
  s2.fill(passing, 1);
  future<void> first = held[1].resize(2 * unit);
  flush();
  passing = {};
  const future<void> second = held[0].resize(2 * unit);
  flush();
  EXPECT_EQ(dev.stats().waiters, 2U);
  busy.release();
  first.get();
}

TEST_P(conformance, nobody_is_preempted_while_work_holds_what_a_long_ended_reservation_left) {
  start({.hold_back_time = 1ms});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const std::array held{tenant.reserve(unit).get(), tenant.reserve(unit).get()};
  buffer outlives = s1.allocate(unit, tenant.reserve(unit).get());
  future<void> older = held[0].resize(2 * unit);
  EXPECT_ERROR(held[1].resize(2 * unit).get(), preempted, "");

  const hold busy{s1};
  s1.fill(outlives, 1);
  outlives = {};
  const future<void> younger = held[1].resize(2 * unit);
  flush();
  EXPECT_FALSE(younger.ready());
  busy.release();
  older.get();
}

TEST_P(conformance, the_only_reservation_is_preempted_once_the_program_has_had_time) {
  for (const std::chrono::milliseconds time : {1ms, std::chrono::milliseconds{1h}}) {
    start({.limit = 2 * unit, .hold_back_time = time});
    const budget reserved = dev.make_budget("tenant", 2 * unit).reserve(unit).get();
    const buffer own = s1.allocate(unit, reserved);
    buffer cache = s1.allocate(unit);
    future<void> growth = reserved.resize(2 * unit);
    if (time == 1ms) {
      EXPECT_ERROR(growth.get(), preempted, "no other reservation");
    } else {
      flush();
      cache = {};
      growth.get();
    }
  }
}

} // namespace
} // namespace troupe::testing
