// Tenants' limits, and reservations.

#include "tests/conformance/conformance.hpp"

#include <deque>

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

TEST_P(conformance, a_tenant_gets_what_is_free_now_and_the_rest_as_it_returns) {
  start({.limit = 10 * unit});
  std::array tenants{dev.make_budget("a", 10 * unit), dev.make_budget("b", 10 * unit)};
  for (int round = 0; round < 2; ++round, std::swap(s1, s2), std::swap(tenants[0], tenants[1])) {
    const buffer held = s1.async_allocate(2 * unit, {.budget = &tenants.front()}).get();
    std::deque<future<buffer>> asked;
    for (int count = 0; count < 12; ++count)
      asked.push_back(s2.async_allocate(unit, {.budget = &tenants.back()}));

    asked[7].wait();
    for (; asked.size() > 8; asked.pop_front()) {
      flush();
      EXPECT_FALSE(asked[8].ready());
      EXPECT_EQ(tenants[1].stats().used_bytes, 8 * unit);
      asked.front().get();
      asked[8].wait();
    }
    for (future<buffer>& each : asked)
      EXPECT_EQ(each.error(), nullptr);
  }
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 10 * unit);
}

TEST_P(conformance, a_tenant_at_its_limit_waits_and_holds_up_no_other) {
  const budget greedy = dev.make_budget("greedy", 2 * unit);
  const budget modest = dev.make_budget("modest", 2 * unit);
  buffer first = s1.allocate(unit, greedy);
  EXPECT_ERROR(s1.allocate(2 * unit, greedy), over_budget,
               "the budget \"greedy\" has 2.00 MiB of 4.00 MiB in use");
  EXPECT_FALSE(s1.try_allocate(2 * unit, greedy));
  EXPECT_ERROR(s1.async_allocate(3 * unit, {.budget = &greedy}).get(), over_budget, "more than");
  EXPECT_ERROR(s1.allocate(dev.stats().limit_bytes + 1, greedy), over_budget, "more than");
  EXPECT_ERROR(s1.async_allocate(2 * unit, {.timeout = 1ms, .budget = &greedy}).get(), timed_out,
               "waiting for the budget \"greedy\"");

  future<buffer> waiting = s1.async_allocate(2 * unit, {.priority = 9, .budget = &greedy});
  EXPECT_TRUE(s1.async_allocate(unit, {.budget = &modest}).get());
  EXPECT_TRUE(s1.try_allocate(unit));
  EXPECT_EQ(greedy.stats().waiters, 1U);
  first = {};
  waiting.get();
  EXPECT_EQ(greedy.stats().used_bytes, 0U);
  EXPECT_EQ(greedy.stats().peak_used_bytes, 2 * unit);
}

TEST_P(conformance, tenants_share_one_cache) {
  (void)s1.allocate(unit, dev.make_budget("first", unit));
  const std::uint64_t calls = dev.stats().driver_calls;
  (void)s1.allocate(unit, dev.make_budget("second", unit));
  EXPECT_EQ(dev.stats().driver_calls, calls);
}

TEST_P(conformance, a_charge_lasts_until_the_last_use_has_finished) {
  const budget tenant = dev.make_budget("tenant", unit);
  const hold held{s1};
  buffer data = s1.allocate(unit, tenant);
  s1.fill(data, 1);
  data = {};
  EXPECT_ERROR(s1.allocate(unit, tenant), would_block, "queued work still holds some");
  EXPECT_EQ(tenant.stats().used_bytes, unit);

  // The memory itself may serve the stream's later commands meanwhile.
  const buffer later = s1.allocate(unit);
  EXPECT_EQ(dev.stats().reserved_bytes, asynchronous() ? unit : 2 * unit);
  EXPECT_EQ(tenant.stats().used_bytes, unit);

  future<buffer> waiting = s2.async_allocate(unit, {.budget = &tenant});
  flush();
  EXPECT_FALSE(waiting.ready());
  held.release();
  waiting.get();
}

TEST_P(conformance, a_task_is_charged_for_the_most_that_it_holds_at_once) {
  const budget tenant = dev.make_budget("tenant", 2 * unit);
  const auto work = [](task& t) {
    launch_fill(t, t.temporary(unit), 1, kib);
    launch_fill(t, t.workspace(4 * unit), 1, kib);
    for (int round = 0; round < 5; ++round) {
      void* const block = t.allocator().allocate(unit);
      launch_fill(t, block, 2, kib);
      EXPECT_ERROR(t.temporary(1), over_budget, "\"tenant\"");
      t.allocator().deallocate(block);
    }
  };
  std::vector<mark> marks;
  {
    const hold held{s1};
    for (int count = 0; count < 10; ++count)
      marks.push_back(s1.submit({.budget = &tenant}, work));
    if (runs_ahead())
      s1.run([](task&) {});
  }
  for (const mark& each : marks)
    EXPECT_NO_THROW(each.sync().get());
  settle();
  flush();
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_buffer_that_a_task_allocates_is_charged_to_its_budget) {
  const budget tenant = dev.make_budget("tenant", unit);
  buffer out;
  future<buffer> more;
  s1.run({.budget = &tenant}, [&](task&) {
    out = s1.allocate(unit);
    EXPECT_ERROR(s2.allocate(1), over_budget, "\"tenant\"");
    more = s1.async_allocate(2 * unit);
  });
  EXPECT_ERROR(more.get(), over_budget, "\"tenant\"");
  settle();
  EXPECT_EQ(tenant.stats().used_bytes, unit);
  out = {};
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_reservation_keeps_its_bytes_from_everyone_else_even_in_the_cache) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  (void)s2.allocate(4 * unit);
  budget reserved = tenant.reserve(3 * unit).get();
  EXPECT_EQ(tenant.stats().used_bytes, 3 * unit);
  EXPECT_EQ(dev.stats().promised_bytes, 3 * unit);
  EXPECT_ERROR(s2.allocate(2 * unit), out_of_memory, "promised to reservations 6.00 MiB");
  EXPECT_ERROR(s2.run([](task& t) { (void)t.temporary(2 * unit); }), out_of_memory, "reservations");
  const buffer others = s2.allocate(unit);

  future<buffer> waiting = s2.async_allocate(2 * unit, {.priority = 9});
  for (int round = 0; round < 3; ++round) {
    const buffer own = s1.allocate(3 * unit, reserved);
    EXPECT_EQ(dev.stats().promised_bytes, 0U);
    EXPECT_ERROR(s1.allocate(1, reserved), over_budget, "its reservation in the budget");
  }
  flush();
  EXPECT_FALSE(waiting.ready());
  reserved = {};
  waiting.get();
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_reservation_waits_for_its_budget_and_for_finished_memory) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  EXPECT_ERROR(tenant.reserve(4 * unit).get(), over_budget, "cannot reserve 8.00 MiB");
  budget first = tenant.reserve(unit).get();
  future<budget> second = tenant.reserve(3 * unit);

  const hold held{s1};
  (void)filled(s1, 2 * unit, 1);
  first = {};
  flush();
  EXPECT_FALSE(second.ready());
  held.release();
  const budget granted = second.get();
  EXPECT_TRUE(s2.try_allocate(3 * unit, granted));
}

TEST_P(conformance, a_reservation_lasts_for_its_tasks_and_its_buffers_stay_charged) {
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  buffer out;
  const gate go;
  {
    const budget reserved = tenant.reserve(3 * unit).get();
    s1.submit({.budget = &reserved}, [&, go](task& t) {
      go.wait();
      launch_fill(t, t.temporary(2 * unit), 1, kib);
      out = s1.allocate(unit);
    });
  }
  flush();
  EXPECT_EQ(tenant.stats().used_bytes, 3 * unit);
  go.open();
  settle();
  EXPECT_EQ(tenant.stats().used_bytes, unit);
  EXPECT_EQ(dev.stats().promised_bytes, 0U);
  rt.reset();
  out = {};
  EXPECT_EQ(tenant.stats().used_bytes, 0U);
}

TEST_P(conformance, a_budget_knows_its_name_and_limit_and_refuses_misuse) {
  start({.limit = 8 * unit});
  const budget half = dev.make_budget("half", memory_size::percent(50));
  EXPECT_EQ(half.name(), "half");
  EXPECT_EQ(half.stats().limit_bytes, 4 * unit);
  EXPECT_EQ(dev.make_budget("all", SIZE_MAX).stats().limit_bytes, 8 * unit);
  EXPECT_TRUE(s1.try_allocate(1000, half.reserve(1000).get()));

  const runtime other;
  const budget foreign = other.device("cpu").make_budget("foreign", unit);
  EXPECT_ERROR(s1.allocate(1, foreign), invalid_argument, "\"foreign\"");
  EXPECT_ERROR(s1.submit({.budget = &foreign}, [](task&) {}), invalid_argument, "another device");
  EXPECT_ERROR(s1.allocate(1, budget{}), invalid_argument, "empty");
  EXPECT_ERROR(half.reserve(1).get().reserve(1), invalid_argument, "from a reservation");
  EXPECT_ERROR(half.reserve(1, {.budget = &half}), invalid_argument, "name none");
  EXPECT_ERROR(dev.async_allocate_pinned(1, {.budget = &half}), invalid_argument, "pinned");
  EXPECT_ERROR(dev.make_budget(std::string(257, 'x'), 1), invalid_argument, "256 bytes");
}

TEST_P(conformance, what_a_reservation_has_dropped_is_not_for_others_to_reuse) {
  start({.limit = 4 * unit});
  const buffer weights = s2.allocate(2 * unit);
  const budget reserved = dev.make_budget("tenant", 2 * unit).reserve(2 * unit).get();
  {
    const hold held{s1};
    buffer own = s1.allocate(2 * unit, reserved);
    s1.fill(own, 1);
    own = {};
    EXPECT_FALSE(s1.try_allocate(2 * unit));
  }
  settle();
  EXPECT_TRUE(s1.try_allocate(2 * unit, reserved));
}

TEST_P(conformance, tasks_that_keep_within_their_reservations_never_fail) {
  start({.limit = 8 * unit});
  const budget tenant = dev.make_budget("tenant", 8 * unit);
  const std::array reserved{tenant.reserve(4 * unit).get(), tenant.reserve(4 * unit).get()};
  std::mt19937_64 random = seeded_random();
  std::vector<mark> marks;
  for (std::size_t count = 0; count < 100; ++count) {
    const std::size_t first = 1 + random() % 4;
    const auto work = [first, second = random() % (5 - first)](task& t) {
      launch_fill(t, t.temporary(first * unit), 1, kib);
      (void)t.temporary(second * unit);
    };
    marks.push_back((count % 2 == 0 ? s1 : s2).submit({.budget = &reserved[count % 2]}, work));
  }
  for (const mark& each : marks)
    each.sync().get();
}

TEST_P(conformance, a_large_tasks_charge_ends_with_it_though_smaller_ones_follow) {
  const budget tenant = dev.make_budget("tenant", 4 * unit);
  const gate first_may_finish;
  const gate second_may_finish;
  const auto work = [](std::size_t size, const gate& until) {
    return [size, until](task& t) {
      (void)t.temporary(size);
      launch_wait(t, until);
    };
  };
  s1.submit({.budget = &tenant}, work(3 * unit, first_may_finish));
  s1.submit({.budget = &tenant}, work(kib, second_may_finish));
  if (runs_ahead())
    s1.run([](task&) {});
  first_may_finish.open();
  EXPECT_TRUE(s2.async_allocate(3 * unit, {.budget = &tenant}).get());
  second_may_finish.open();
}

TEST_P(conformance, a_waiter_whose_budget_fills_up_steps_aside) {
  start({.limit = 4 * unit});
  const budget tenant = dev.make_budget("tenant", 3 * unit);
  buffer older = s1.allocate(2 * unit);
  const future<buffer> stuck = s1.async_allocate(3 * unit, {.budget = &tenant});
  const buffer kept = s1.allocate(2 * unit);
  older = {};
  future<buffer> others = s2.async_allocate(unit);
  EXPECT_ERROR(s2.async_allocate(kib, {.timeout = 0s, .priority = -1}).get(), timed_out,
               "a request for 6.00 MiB in the budget \"tenant\" is waiting ahead of it");
  void* held = nullptr;
  s1.run({.budget = &tenant}, [&](task& t) { held = t.allocator().allocate(unit); });
  EXPECT_TRUE(others.get());
  s1.allocator().deallocate(held);
}

} // namespace
} // namespace troupe::testing
