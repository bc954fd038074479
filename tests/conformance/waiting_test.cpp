// Requests that wait for memory: their order, what grants them, and how they end otherwise.

#include "tests/conformance/conformance.hpp"

#include <limits>
#include <thread>

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

TEST_P(conformance, a_waiter_is_granted_when_a_short_stream_ends_whatever_a_held_one_does) {
  // Dropped memory is either pending for another stream, or back in its own stream's heap.
  for (const bool used_on_own_stream : {false, true}) {
    start({.limit = 4 * unit, .release_threshold = 100 * unit});
    const stream asker = dev.make_stream();
    const stream owner = dev.make_stream();
    const hold short_one{s1};
    const hold long_one{s2};
    for (const stream& user : {s1, s2}) {
      buffer data = (used_on_own_stream ? user : owner).allocate(2 * unit);
      user.fill(data, 1);
    }

    EXPECT_ERROR(asker.allocate(2 * unit), would_block, "queued work");
    EXPECT_ERROR(asker.async_allocate(2 * unit, {.timeout = 0s}).get(), timed_out, "for memory");
    future<buffer> waiting = asker.async_allocate(2 * unit);
    flush();
    EXPECT_FALSE(waiting.ready());
    EXPECT_EQ(dev.stats().waiters, 1U);
    short_one.release();
    EXPECT_EQ(waiting.get().size(), 2 * unit);
    EXPECT_EQ(dev.stats().waiters, 0U);
  }
}

TEST_P(conformance, waiters_go_by_priority_and_then_in_order) {
  start({.limit = unit});
  buffer only = s1.allocate(unit);
  std::vector<int> order;
  const gate done;
  int name = 0;
  for (const int priority : {0, 5, INT_MIN, 0, INT_MAX, 5}) {
    const stream& on = name % 2 == 0 ? s1 : s2;
    on.async_allocate(unit, {.priority = priority})
        .then([&, done, own = name++](future<buffer> got) {
          EXPECT_EQ(got.error(), nullptr);
          order.push_back(own);
          if (order.size() == 6)
            done.open();
        });
  }
  flush();
  only = {};
  done.wait();
  EXPECT_THAT(order, ::testing::ElementsAre(4, 1, 5, 0, 3, 2));
}

TEST_P(conformance, only_admitted_work_overtakes_a_waiter_that_holds_others_back) {
  start({.limit = 4 * unit});
  buffer older = s1.allocate(2 * unit);
  future<buffer> large = s2.async_allocate(4 * unit);
  buffer kept = s1.allocate(2 * unit);
  older = {};
  EXPECT_ERROR(s1.allocate(unit), would_block, "waiting ahead");
  EXPECT_ERROR(s1.allocator().allocate(unit), would_block, "waiting ahead");
  EXPECT_TRUE(s1.try_allocate(0));
  future<buffer> small = s1.async_allocate(unit);

  s1.run([](task& t) {
    launch_fill(t, t.temporary(kib), 1, kib);
    t.allocator().deallocate(t.allocator().allocate(kib));
  });
  s1.upload(kept, std::array{1, 2, 3}).sync().get();
  EXPECT_FALSE(small.ready());

  kept = {};
  buffer granted = large.get();
  EXPECT_FALSE(small.ready());
  granted = {};
  EXPECT_EQ(small.get().size(), unit);
}

TEST_P(conformance, allocate_passes_a_waiter_of_lower_priority) {
  start({.limit = 2 * unit});
  const buffer kept = s1.allocate(unit);
  const future<buffer> background = s2.async_allocate(2 * unit, {.priority = -1});
  EXPECT_TRUE(s1.try_allocate(unit));
}

TEST_P(conformance, several_buffers_come_all_or_none) {
  start({.limit = 4 * unit});
  buffer kept = s1.allocate(2 * unit);
  future<std::vector<buffer>> both = s2.async_allocate({unit, 0, 2 * unit});
  flush();
  EXPECT_EQ(dev.stats().live_bytes, 2 * unit);

  const hold held{s1};
  s1.fill(kept, 1);
  kept = {};
  flush();
  EXPECT_EQ(dev.stats().live_bytes, 0U);
  held.release();
  const std::vector<buffer> got = both.get();
  ASSERT_EQ(got.size(), 3U);
  EXPECT_EQ(got[0].size(), unit);
  EXPECT_EQ(got[2].size(), 2 * unit);
  EXPECT_EQ(got[2].stream(), s2);
  EXPECT_TRUE(s2.async_allocate(std::vector<std::size_t>{}).get().empty());
}

TEST_P(conformance, a_request_that_can_never_fit_fails_at_once_even_behind_others) {
  start({.limit = 2 * unit});
  const buffer kept = s1.allocate(2 * unit);
  const future<buffer> patient = s1.async_allocate(unit);
  for (const std::size_t size : {2 * unit + 1, SIZE_MAX, SIZE_MAX - 510})
    EXPECT_ERROR(s2.async_allocate(size).get(), out_of_memory, "more than the limit");
  EXPECT_ERROR(s2.async_allocate({unit, unit, 1}).get(), out_of_memory, "more than the limit");
  EXPECT_ERROR(s2.async_allocate({SIZE_MAX / 2, SIZE_MAX / 2, 2 * kib}).get(), out_of_memory,
               "more than the limit");
  EXPECT_FALSE(patient.ready());
}

TEST_P(conformance, a_waiter_that_leaves_lets_the_next_one_in) {
  start({.limit = 2 * unit});
  const buffer kept = s1.allocate(unit);
  const auto behind = [&] { return s2.async_allocate(unit); };
  {
    future<buffer> head = s1.async_allocate(2 * unit, {.timeout = 5ms});
    behind().get();
    EXPECT_ERROR(head.get(), timed_out, "cannot allocate 4.00 MiB");
  }
  {
    future<buffer> head = s1.async_allocate(2 * unit, {.timeout = 24h});
    future<buffer> next = behind();
    EXPECT_TRUE(head.cancel());
    next.get();
    EXPECT_ERROR(head.get(), cancelled, "");
  }
  {
    const std::stop_source source;
    const std::stop_token token = source.get_token();
    future<buffer> head = s1.async_allocate(2 * unit, {.stop = &token});
    future<buffer> next = behind();
    source.request_stop();
    next.get();
    EXPECT_ERROR(head.get(), cancelled, "");
    EXPECT_ERROR(s2.async_allocate(unit, {.stop = &token}).get(), cancelled, "");
  }
  future<buffer> head = s1.async_allocate(2 * unit);
  future<buffer> next = behind();
  head = {};
  next.get();
  EXPECT_EQ(dev.stats().waiters, 0U);
}

TEST_P(conformance, a_cancel_that_races_the_grant_gives_one_answer_and_leaks_nothing) {
  start({.limit = unit});
  for (int round = 0; round < 200; ++round) {
    buffer only = s1.async_allocate(unit).get();
    future<buffer> waiting = s2.async_allocate(unit);
    if (round % 2 == 0)
      flush();
    only = {};
    for (int pause = 0; pause < round % 8; ++pause)
      std::this_thread::yield();

    const bool cancelled = waiting.cancel();
    waiting.wait();
    EXPECT_EQ(waiting.error() != nullptr, cancelled);
    EXPECT_FALSE(waiting.cancel());
    if (cancelled)
      s1.async_allocate(unit).get(); // The future that was cancelled must not be keeping it.
    else
      EXPECT_EQ(waiting.get().size(), unit);
  }
}

TEST_P(conformance, a_full_queue_refuses_and_a_cancel_makes_room) {
  start({.limit = unit, .max_waiters = 2});
  const buffer only = s1.allocate(unit);
  const std::array waiting{s1.async_allocate(1), s2.async_allocate(1)};
  future<buffer> refused = s1.async_allocate(1);
  ASSERT_TRUE(refused.ready());
  EXPECT_ERROR(refused.get(), queue_full, "2 requests are already waiting");

  const budget tenant = dev.make_budget("tenant", unit);
  EXPECT_FALSE(s1.async_allocate(1, {.budget = &tenant}).ready());
  waiting[0].cancel();
  EXPECT_FALSE(s1.async_allocate(1).ready());
}

TEST_P(conformance, pinned_memory_has_a_queue_of_its_own) {
  start({.pinned_limit = unit});
  buffer only = dev.allocate_pinned(unit);
  future<buffer> waiting = dev.async_allocate_pinned(unit);
  EXPECT_TRUE(s1.try_allocate(unit));
  EXPECT_EQ(dev.stats().pinned.waiters, 1U);
  only = {};
  EXPECT_TRUE(waiting.get().place().pinned);
}

TEST_P(conformance, shutdown_answers_the_waiters) {
  start({.limit = unit});
  const buffer only = s1.allocate(unit);
  const budget tenant = dev.make_budget("tenant", unit);
  future<buffer> waiting = s2.async_allocate(unit, {.timeout = 24h});
  future<budget> reserving = tenant.reserve(unit);
  future<error> loss = dev.lost();
  EXPECT_EQ(dev.health(), device_health::serving);
  rt->shutdown();
  EXPECT_EQ(dev.health(), device_health::shut_down);
  EXPECT_ERROR(waiting.get(), shut_down, "");
  EXPECT_ERROR(reserving.get(), shut_down, "");
  EXPECT_ERROR(loss.get(), shut_down, "");
  EXPECT_ERROR(s2.async_allocate(1).get(), shut_down, "");
  EXPECT_ERROR(dev.lost().get(), shut_down, "");
  EXPECT_ERROR(s2.writable().get(), shut_down, "");
}

TEST_P(conformance, a_thousand_requests_for_twenty_times_the_limit_all_complete) {
  constexpr std::size_t limit = 16 * unit;
  constexpr std::size_t requests = 1000;
  constexpr std::size_t large_one = requests / 2;
  start({.limit = limit});
  buffer dam = s1.allocate(limit);
  const std::array streams{s1, s2, dev.make_stream(), dev.make_stream()};

  std::mt19937_64 random = seeded_random();
  std::vector<std::size_t> order;
  const gate done;
  std::size_t total = 0;
  for (std::size_t name = 0; name < requests; ++name) {
    const std::size_t usual = 20 * limit / requests;
    const std::size_t size = name == large_one ? limit * 3 / 4 : usual + random() % (usual / 2);
    total += size;
    const auto use = [&, done, name, on = streams[random() % 4]](future<buffer> got) {
      EXPECT_NO_THROW({
        buffer own = got.get();
        on.fill(write(own, {0, kib}), 1);
      });
      order.push_back(name);
      if (order.size() == requests)
        done.open();
    };
    streams[name % 4].async_allocate(size).then(use);
  }
  dam = {};
  done.wait();
  EXPECT_GE(total, 20 * limit);
  EXPECT_LE(dev.stats().peak_reserved_bytes, limit);
  EXPECT_TRUE(std::ranges::is_sorted(order)) << "a request was overtaken";
}

TEST_P(conformance, an_error_names_the_largest_holders) {
  start({.limit = 8 * unit});
  const budget alice = dev.make_budget("chat {0}", 8 * unit);
  const budget bob = dev.make_budget("batch", 8 * unit);
  const stream decode = dev.make_stream({.name = "decode"});
  const std::array kept{decode.allocate(4 * unit, alice), s2.allocate(2 * unit, bob)};
  (void)s1.allocate(unit);
  EXPECT_ERROR(s1.allocate(3 * unit), out_of_memory,
               "cannot allocate 6.00 MiB on " + to_string(dev.place()) +
                   ": it does not fit beside the live buffers (limit 16.00 MiB, live 12.00 MiB, "
                   "pending 0 B, cached 2.00 MiB; largest streams: \"decode\" 8.00 MiB, number 2 "
                   "4.00 MiB; largest budgets: \"chat {0}\" 8.00 MiB, \"batch\" 4.00 MiB)");
  EXPECT_ERROR(dev.make_stream({.name = std::string(257, 'x')}), invalid_argument, "256 bytes");
}

TEST_P(conformance, a_duration_or_a_deadline_that_nanoseconds_cannot_hold_saturates) {
  using namespace std::chrono;
  constexpr duration<double> endless{std::numeric_limits<double>::infinity()};
  static_assert(wait_options{.timeout = 1500us}.timeout == 1500us);
  static_assert(wait_options{.timeout = duration<double, std::nano>{0.5}}.timeout == 1ns);
  static_assert(wait_options{.timeout = nanoseconds::max() - 1ns}.timeout < nanoseconds::max());
  static_assert(packing_options{.time_limit = hours::max()}.time_limit == nanoseconds::max());
  static_assert(plan_options{.time_limit = seconds::max()}.time_limit == nanoseconds::max());

  start({.limit = unit});
  for (const wait_options& patient :
       std::vector<wait_options>{{.timeout = seconds::max()},
                                 {.timeout = milliseconds::max()},
                                 {.timeout = years{300}},
                                 {.timeout = duration<std::uint64_t, std::nano>::max()},
                                 {.timeout = endless}}) {
    buffer only = s1.allocate(unit);
    future<buffer> waiting = s1.async_allocate(unit, patient);
    flush();
    EXPECT_FALSE(waiting.ready());
    only = {};
    EXPECT_TRUE(waiting.get());
  }
  const buffer only = s1.allocate(unit);
  EXPECT_ERROR(s1.async_allocate(unit, {.timeout = -years{300}}).get(), timed_out, "");

  using in_seconds = time_point<steady_clock, seconds>;
  const auto nothing = [](task&) {};
  EXPECT_NO_THROW(s1.submit({.deadline = in_seconds::max()}, nothing).sync().get());
  EXPECT_ERROR(s1.submit({.deadline = in_seconds{-years{300}}}, nothing).sync().get(), timed_out,
               "");
}

TEST_P(conformance, a_timeout_says_when_the_free_memory_is_fragmented) {
  start({.limit = 1024 * mib}); // Under a small limit from the start, the pages would be smaller.
  dev.set_limit(4 * unit);
  std::vector<buffer> halves(8);
  for (buffer& each : halves)
    each = s1.allocate(unit / 2);
  std::ranges::sort(halves, {}, &buffer::data);
  for (std::size_t index = 0; index < halves.size(); index += 2)
    halves[index] = {};
  const char* const why = "the 4.00 MiB that are free are fragmented: memory comes in ";
  EXPECT_ERROR(s1.allocate(unit), out_of_memory, why);
  EXPECT_ERROR(s1.async_allocate(unit, {.timeout = 0s}).get(), timed_out, why);
}

TEST_P(conformance, a_shortage_on_an_empty_device_blames_no_live_buffer) {
  start({.limit = 1024 * mib});
  dev.set_limit(4 * unit);
  EXPECT_ERROR(s1.async_allocate({kib, 4 * unit - kib}).get(), out_of_memory,
               "its blocks need more of them than the limit allows (limit 8.00 MiB, live 0 B");
}

} // namespace
} // namespace troupe::testing
