// Who may pass a waiter, guaranteed shares, and word of a shortage.

#include "tests/conformance/conformance.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

TEST_P(conformance, an_urgent_request_that_came_before_the_free_wins) {
  start({.limit = 5 * unit});
  for (int round = 0; round < 100; ++round) {
    buffer all = s1.async_allocate(5 * unit).get();
    const future<buffer> early = s1.async_allocate(5 * unit);
    const future<buffer> urgent = s2.async_allocate(5 * unit, {.timeout = 20s, .priority = 1});
    all = {};
    urgent.wait();
    ASSERT_FALSE(early.ready());
  }
}

TEST_P(conformance, a_hopeless_request_stops_nobody) {
  start({.limit = 8 * unit});
  const budget a = dev.make_budget("a", 8 * unit);
  const budget b = dev.make_budget("b", 8 * unit);
  buffer weights = s1.allocate(4 * unit);
  future<buffer> hopeless = s1.async_allocate(5 * unit, {.budget = &a});
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(s2.try_allocate(256, b));
    EXPECT_TRUE(s2.async_allocate(4 * unit, {.budget = &b}).get());
    EXPECT_TRUE(s2.async_allocate(unit, {.budget = &a}).get());
    EXPECT_TRUE(b.reserve(unit).get());
  }
  weights = {};
  EXPECT_TRUE(hopeless.get());
}

TEST_P(conformance, a_waiter_holds_others_back_once_only_later_grants_are_in_its_way) {
  for (const bool in_budget : {false, true}) {
    start({.limit = (in_budget ? 16 : 4) * unit});
    const budget tenant = dev.make_budget("tenant", 4 * unit);
    const wait_options terms{.budget = in_budget ? &tenant : nullptr};
    const auto try_allocate = [&] {
      return in_budget ? s2.try_allocate(unit, tenant) : s2.try_allocate(unit);
    };
    buffer older = s1.async_allocate(2 * unit, terms).get();
    const future<buffer> hopeless = s1.async_allocate(4 * unit, {.priority = -1});
    future<buffer> large = s1.async_allocate(4 * unit, terms);
    std::optional<buffer> passer = try_allocate();
    ASSERT_TRUE(passer);

    older = {};
    future<buffer> small = s2.async_allocate(unit, terms);
    EXPECT_FALSE(try_allocate());
    EXPECT_ERROR(s2.async_allocate(kib, {.timeout = 0s, .budget = terms.budget}).get(), timed_out,
                 "a request for 8.00 MiB");
    passer.reset();
    buffer granted = large.get();
    EXPECT_FALSE(small.ready());
    granted = {};
    EXPECT_TRUE(small.get());
  }
}

TEST_P(conformance, a_hopeless_request_for_several_buffers_stops_nobody) {
  start({.limit = 9 * unit});
  const budget reserved = dev.make_budget("tenant", 3 * unit).reserve(3 * unit).get();
  const future<std::vector<buffer>> hopeless = s1.async_allocate({6 * unit, unit});
  EXPECT_TRUE(s2.async_allocate(unit).get());
  EXPECT_FALSE(hopeless.ready());
}

TEST_P(conformance, a_requests_own_first_blocks_do_not_count_as_queued_work) {
  start({.limit = 2 * unit});
  const budget own = dev.make_budget("own", 2 * unit, {.guaranteed = unit});
  const buffer rest = s2.allocate(unit);
  EXPECT_ERROR(s1.async_allocate({unit, unit}, {.timeout = 0s, .budget = &own}).get(), timed_out,
               "no queued work can end the wait");
}

TEST_P(conformance, a_waiter_that_gets_nowhere_gives_way) {
  for (const bool in_budget : {false, true}) {
    start({.limit = (in_budget ? 16 : 4) * unit, .hold_back_time = 1ms});
    const budget tenant = dev.make_budget("tenant", 4 * unit);
    const wait_options terms{.budget = in_budget ? &tenant : nullptr};
    buffer older = s1.async_allocate(2 * unit, terms).get();
    future<buffer> large = s1.async_allocate(4 * unit, terms);
    buffer lasting = s2.async_allocate(unit, terms).get();
    older = {};
    for (int round = 0; round < 50; ++round)
      EXPECT_TRUE(s2.async_allocate(unit, terms).get());
    lasting = {};
    EXPECT_TRUE(large.get());
  }
}

TEST_P(conformance, small_requests_that_overlap_do_not_starve_a_large_one) {
  start({.limit = 8 * unit});
  const buffer weights = s1.allocate(2 * unit);
  const future<buffer> hopeless = s1.async_allocate(7 * unit);
  std::deque<future<buffer>> small;
  for (int count = 0; count < 3; ++count)
    small.push_back(s2.async_allocate(unit));
  const future<buffer> large = s1.async_allocate(6 * unit);
  for (int round = 0; round < 6; ++round) {
    small.push_back(s2.async_allocate(unit));
    flush();
    small.pop_front();
  }
  large.wait();
  EXPECT_EQ(large.error(), nullptr);
}

TEST_P(conformance, a_guaranteed_share_is_out_of_the_reach_of_others) {
  start({.limit = 8 * unit});
  budget own = dev.make_budget("own", 8 * unit, {.guaranteed = memory_size::percent(25)});
  EXPECT_EQ(own.stats().guaranteed_bytes, 2 * unit);
  EXPECT_EQ(dev.stats().guaranteed_bytes, 2 * unit);
  EXPECT_ERROR(s2.allocate(7 * unit), out_of_memory, "guaranteed to budgets 4.00 MiB");

  buffer rest = s2.allocate(6 * unit);
  std::array waiting{s2.async_allocate(unit, {.priority = 9}), s2.async_allocate(6 * unit)};
  flush();
  rest = {};
  waiting[0].wait(); // The other now holds everyone back.
  EXPECT_ERROR(s2.allocate(kib), would_block, "waiting ahead");
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(s1.try_allocate(2 * unit, own));
    EXPECT_TRUE(s2.async_allocate({unit, unit}, {.budget = &own}).get()[1]);
    const budget reserved = own.reserve(unit).get();
    reserved.resize(2 * unit).get();
    EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
  }
  EXPECT_ERROR(s1.allocate(3 * unit, own), would_block, "waiting ahead");
  EXPECT_FALSE(waiting[1].ready());
  own = {};
  EXPECT_TRUE(waiting[1].get());
  EXPECT_EQ(dev.stats().guaranteed_bytes, 0U);
}

TEST_P(conformance, a_budget_counts_its_share_towards_what_it_takes_beyond_it) {
  start({.limit = 8 * unit});
  const budget own = dev.make_budget("own", 8 * unit, {.guaranteed = 4 * unit});
  EXPECT_TRUE(s1.try_allocate(8 * unit, own));
  EXPECT_FALSE(s2.try_allocate(5 * unit));
  std::vector<buffer> more(6);
  std::ranges::generate(more, [&] { return s1.allocate(unit, own); });
  std::vector<buffer> others(2);
  std::ranges::generate(others, [&] { return s2.allocate(unit); });
  more.clear();
  others.push_back(s2.allocate(unit));
  others.push_back(s2.allocate(unit));
  EXPECT_FALSE(s2.try_allocate(kib));
  EXPECT_EQ(s1.async_allocate({unit, unit, unit, unit}, {.budget = &own}).get().size(), 4U);
}

TEST_P(conformance, an_unused_reservation_grows_within_its_share_on_a_full_device) {
  start({.limit = 4 * unit});
  const budget own = dev.make_budget("own", 4 * unit, {.guaranteed = 2 * unit});
  const buffer rest = s2.allocate(2 * unit);
  const budget reserved = own.reserve(unit).get();
  reserved.resize(2 * unit).get();
  EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
}

TEST_P(conformance, a_share_lets_a_request_pass_a_smaller_one_that_does_not_fit) {
  start({.limit = 5 * unit});
  const budget own = dev.make_budget("own", 5 * unit, {.guaranteed = 2 * unit});
  const buffer weights = s2.allocate(2 * unit);
  const future<buffer> other = s2.async_allocate(2 * unit);
  const future<buffer> hopeless = s1.async_allocate(4 * unit, {.budget = &own});
  EXPECT_TRUE(s1.async_allocate(2 * unit, {.budget = &own}).get());
  EXPECT_TRUE(s1.async_allocate(3 * unit, {.budget = &own}).get());
}

TEST_P(conformance, a_growth_that_finds_no_range_of_its_whole_size_lets_others_have_the_room) {
  start({.limit = 4 * unit});
  if (dev.properties().virtual_memory)
    GTEST_SKIP() << "pages can always be mapped in a row";
  const budget reserved = dev.make_budget("tenant", 4 * unit).reserve(4 * unit).get();
  reserved.resize(2 * unit).get();
  std::array others{s1.allocate(unit), s1.allocate(unit)};
  std::ranges::sort(others, {}, &buffer::data);
  ASSERT_LT(s1.allocate(2 * unit, reserved).data(), others[0].data());
  others[1] = {};
  const future<void> growth = reserved.resize(3 * unit);
  flush();
  ASSERT_FALSE(growth.ready());
  buffer passer = s1.async_allocate(unit).get();
  passer = {};
  flush();
  const buffer own = s1.allocate(unit, reserved);
  flush();
  growth.wait();
}

TEST_P(conformance, a_new_share_is_set_aside_as_others_drop_memory) {
  start({.limit = 4 * unit});
  const budget own = dev.make_budget("own", 4 * unit);
  std::array others{s2.allocate(unit), s2.allocate(unit), s2.allocate(2 * unit)};
  future<buffer> waiting = s2.async_allocate(unit);
  own.set_limit(4 * unit, 2 * unit);
  others[0] = {};
  EXPECT_FALSE(s2.try_allocate(unit));
  others[1] = {};
  EXPECT_TRUE(s1.async_allocate({unit, unit}, {.budget = &own}).get()[1]);
  EXPECT_FALSE(waiting.ready());
  own.set_limit(unit);
  EXPECT_EQ(own.stats().guaranteed_bytes, unit);
  EXPECT_TRUE(waiting.get());
}

TEST_P(conformance, a_share_that_is_short_gets_what_another_budget_drops_beyond_its_own) {
  start({.limit = 4 * unit});
  const budget first = dev.make_budget("first", 4 * unit, {.guaranteed = unit});
  const budget second = dev.make_budget("second", 4 * unit);
  buffer beyond = s1.allocate(2 * unit, first);
  const buffer weights = s2.allocate(2 * unit);
  second.set_limit(4 * unit, unit);
  beyond = {};
  EXPECT_FALSE(s1.try_allocate(2 * unit, first));
  EXPECT_TRUE(s1.try_allocate(unit, second));
}

TEST_P(conformance, a_share_counts_the_blocks_that_came_while_reservations_filled_it) {
  start({.limit = 3 * unit});
  const budget own = dev.make_budget("own", 3 * unit);
  budget reserved = own.reserve(unit).get();
  own.set_limit(3 * unit, unit);
  const buffer kept = s1.allocate(unit, own);
  reserved = {};
  EXPECT_TRUE(s2.try_allocate(2 * unit));
}

TEST_P(conformance, shares_must_fit_their_budgets_and_the_device) {
  start({.limit = 4 * unit});
  EXPECT_ERROR(dev.make_budget("a", unit, {.guaranteed = 2 * unit}), invalid_argument, "limit of");
  const budget a = dev.make_budget("a", 4 * unit, {.guaranteed = 3 * unit});
  const budget b = dev.make_budget("b", 2 * unit);
  EXPECT_ERROR(b.set_limit(4 * unit, 2 * unit), out_of_memory, "6.00 MiB of it are guaranteed");
  EXPECT_EQ(b.stats().limit_bytes, 2 * unit);
  EXPECT_ERROR(dev.set_limit(2 * unit), would_block, "guaranteed");
}

TEST_P(conformance, a_budgets_new_limit_grants_or_fails_those_who_wait) {
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  buffer kept = s1.allocate(3 * unit, tenant);
  future<buffer> first = s1.async_allocate(2 * unit, {.budget = &tenant});
  future<buffer> too_large = s1.async_allocate(4 * unit, {.budget = &tenant});
  flush();
  tenant.set_limit(2 * unit);
  EXPECT_ERROR(too_large.get(), over_budget, "the new limit of the budget \"tenant\"");
  EXPECT_EQ(tenant.stats().used_bytes, 3 * unit);
  EXPECT_ERROR(s1.allocate(1, tenant), over_budget, "6.00 MiB of 4.00 MiB");
  EXPECT_FALSE(first.ready());
  tenant.set_limit(5 * unit);
  EXPECT_TRUE(first.get());
  EXPECT_EQ(tenant.stats().peak_used_bytes, 5 * unit);
}

TEST_P(conformance, a_request_gets_memory_that_came_free_while_it_waited_for_its_budget) {
  start({.limit = 3 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const buffer own = s1.allocate(unit, tenant);
  buffer other = s1.allocate(2 * unit);
  future<buffer> waiting = s1.async_allocate(2 * unit, {.budget = &tenant});
  flush();
  tenant.set_limit(2 * unit);
  flush();
  other = {};
  tenant.set_limit(3 * unit);
  EXPECT_TRUE(waiting.get());
}

TEST_P(conformance, pressure_says_how_much_is_short_and_for_whom) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  const auto expect_short = [](future<memory_pressure> news, std::size_t bytes, const budget& of,
                               bool over_budget) {
    const memory_pressure found = news.get();
    EXPECT_EQ(std::tie(found.bytes_short, found.budget, found.over_budget),
              std::tie(bytes, of, over_budget));
  };
  future<memory_pressure> news = dev.pressure();
  std::array caches{s1.allocate(2 * unit, tenant), s1.allocate(unit)};
  EXPECT_FALSE(s1.try_allocate(SIZE_MAX));
  EXPECT_FALSE(news.ready());
  EXPECT_FALSE(s1.try_allocate(3 * unit));
  expect_short(std::move(news), 2 * unit, {}, false);

  // A waiter is reported to one who asks later, and again only when the amount has changed.
  future<budget> waiting = tenant.reserve(3 * unit);
  flush();
  expect_short(dev.pressure(), 2 * unit, tenant, true);
  news = dev.pressure();
  caches[1] = s1.allocate(unit);
  flush();
  EXPECT_FALSE(news.ready());
  const buffer more = s1.allocate(unit);
  caches[0] = {};
  expect_short(std::move(news), unit, tenant, false);
  caches[1] = {};

  news = dev.pressure();
  EXPECT_TRUE(dev.pressure().cancel());
  rt->shutdown();
  EXPECT_ERROR(dev.pressure().get(), shut_down, "");
}

TEST_P(conformance, a_host_that_heeds_pressure_drops_enough) {
  for (const bool share_is_short : {false, true}) {
    start({.limit = 16 * unit});
    std::deque<buffer> cache;
    while (auto next = s1.try_allocate(unit / 4))
      cache.push_back(std::move(*next));
    const budget other =
        dev.make_budget("other", 4 * unit, {.guaranteed = share_is_short ? 4 * unit : 0});
    future<buffer> waiting = s2.async_allocate(unit);
    const auto events = std::make_shared<std::atomic<int>>(0);
    const auto count = [events] {
      ++*events;
      events->notify_one();
    };
    waiting.on_ready(count);
    std::size_t next = 0;
    for (int seen = 0;; ++seen) {
      future<memory_pressure> news = dev.pressure();
      news.on_ready(count);
      events->wait(seen);
      if (waiting.ready())
        break;
      const std::size_t bytes_short = news.get().bytes_short;
      if (share_is_short && next == 0) {
        EXPECT_EQ(bytes_short, 5 * unit);
      }
      for (std::size_t dropped = 0; dropped < bytes_short; dropped += unit / 4, next += 9)
        cache[next % cache.size()] = {}; // Far apart.
    }
    EXPECT_EQ(waiting.error(), nullptr);
  }
}

TEST_P(conformance, a_wait_that_no_queued_work_can_end_says_so) {
  const char* const stalled = "no queued work can end the wait";
  for (const bool times_out : {true, false}) {
    if (!times_out && !std::get<2>(GetParam()))
      break; // The warning takes a second, and has nothing to do with the shortcut.
    const gate warned;
    start({.log_sink = [=](log_level level, std::string_view text) {
      if (level == log_level::warning && text.find(stalled) != std::string_view::npos)
        warned.open();
    }});
    const budget tenant = dev.make_budget("tenant", 2 * unit);
    const std::array halves{s1.allocate(unit, tenant), s2.allocate(unit, tenant)};
    const future<buffer> first = s1.async_allocate(kib, {.budget = &tenant});
    if (times_out) {
      EXPECT_ERROR(s2.async_allocate(kib, {.timeout = 1ms, .budget = &tenant}).get(), timed_out,
                   stalled);
    }
    warned.wait();
  }

  start({.limit = unit});
  const hold held{s1};
  (void)filled(s1, unit, 1);
  const future<buffer> helped = s2.async_allocate(unit, {.timeout = 1ms});
  helped.wait();
  EXPECT_THAT(helped.error()->what(), ::testing::Not(::testing::HasSubstr(stalled)));
}

} // namespace
} // namespace troupe::testing
