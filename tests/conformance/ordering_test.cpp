#include "tests/conformance/conformance.hpp"

#include <thread>

namespace troupe::testing {
namespace {

TEST_P(conformance, a_read_waits_for_a_write_on_another_stream) {
  buffer data = filled(s1, kib, 1);
  const hold held{s1};
  s1.fill(data, 2);
  future<bytes> seen = s2.download<std::uint8_t>(data);
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 2));
}

TEST_P(conformance, a_write_waits_for_every_earlier_reader) {
  const stream s3 = dev.make_stream();
  buffer data = filled(s1, kib, 1);
  const hold held{s2};
  future<bytes> slow = s2.download<std::uint8_t>(data);
  future<bytes> quick = s3.download<std::uint8_t>(data);
  const mark written = s1.fill(data, 2);
  EXPECT_EQ(quick.get(), bytes(kib, 1));
  EXPECT_FALSE(written.finished());
  held.release();
  EXPECT_EQ(slow.get(), bytes(kib, 1));
  EXPECT_EQ(contents(s3, data), bytes(kib, 2));
}

TEST_P(conformance, uses_do_not_wait_for_each_other_but_a_write_waits_for_them) {
  buffer cache = s1.allocate(2 * kib);
  const hold held{s1};
  s1.fill(use(cache, {0, kib}), 1);
  s2.fill(use(cache, {kib}), 2).sync().get();
  future<std::vector<std::uint8_t>> seen = s2.download(write<std::uint8_t>(cache));
  held.release();
  bytes expected(kib, 1);
  expected.resize(2 * kib, 2);
  EXPECT_EQ(seen.get(), expected);
}

TEST_P(conformance, a_wait_does_not_cover_later_work_even_a_task_that_blocks) {
  const gate first;
  const gate later;
  buffer data = s1.allocate(kib);
  s1.submit([first](task&) { first.wait(); });
  s1.fill(data, 6);
  s1.submit([later](task&) { later.wait(); });
  future<bytes> seen = s2.download<std::uint8_t>(data);
  first.open();
  EXPECT_EQ(seen.get(), bytes(kib, 6));
  later.open();
}

TEST_P(conformance, a_mark_can_be_polled_awaited_and_waited_for) {
  EXPECT_TRUE(mark{}.finished());
  EXPECT_TRUE(mark{}.sync().ready());
  const hold held{s1};
  const mark earlier = s1.submit([](task&) {});
  const mark later = s2.wait(earlier);
  future<void> everything = dev.sync();
  EXPECT_FALSE(earlier.finished() || later.finished() || everything.ready());
  held.release();
  later.sync().get();
  EXPECT_TRUE(earlier.finished());
  everything.get();
}

TEST_P(conformance, the_host_waits_for_a_buffer_to_be_idle) {
  buffer pinned = dev.allocate_pinned(kib);
  const buffer source = filled(s1, kib, 8);
  const hold held{s2};
  s2.copy(pinned, source);
  future<void> idle = pinned.idle();
  EXPECT_FALSE(idle.ready());
  held.release();
  idle.get();
  EXPECT_EQ(static_cast<const std::uint8_t*>(pinned.data())[kib - 1], 8);
}

TEST_P(conformance, a_cpu_stream_and_the_device_take_turns_on_host_memory) {
  const stream host = rt->device("cpu").make_stream();
  buffer shared = dev.allocate_pinned(kib);
  buffer on_device = s1.allocate(kib);
  const hold held{host};
  host.fill(shared, 1);
  s1.copy(on_device, shared);
  s1.fill(shared, 2);
  future<bytes> seen_by_host = host.download<std::uint8_t>(shared);
  held.release();
  EXPECT_EQ(contents(s2, on_device), bytes(kib, 1));
  EXPECT_EQ(seen_by_host.get(), bytes(kib, 2));
}

TEST_P(conformance, many_threads_may_read_one_buffer) {
  buffer weights = filled(s1, kib, 4);
  {
    std::vector<std::jthread> readers;
    readers.reserve(4);
    for (int reader = 0; reader < 4; ++reader) {
      readers.emplace_back([&, own = reader % 2 == 0 ? s2 : dev.make_stream()] {
        for (int round = 0; round < 50; ++round)
          own.download<std::uint8_t>(weights).then(
              [](future<bytes> seen) { EXPECT_EQ(seen.get(), bytes(kib, 4)); });
      });
    }
  }
  s1.fill(weights, 5);
  EXPECT_EQ(contents(s2, weights), bytes(kib, 5));
}

TEST_P(conformance, a_queue_deeper_than_the_ring_of_events_keeps_its_order) {
  constexpr std::size_t depth = 2500;
  buffer data = s1.allocate(depth);
  const hold held{s1};
  bytes expected;
  for (std::size_t index = 0; index < depth; ++index) {
    expected.push_back(static_cast<std::uint8_t>(index));
    (index % 500 == 499 ? s2 : s1).fill(write(data, {index, 1}), expected.back());
  }
  held.release();
  EXPECT_EQ(contents(s2, data), expected);
}

TEST_P(conformance, a_full_stream_refuses_and_changes_nothing) {
  start({.max_backlog = 3});
  buffer data = s1.allocate(kib);
  buffer untouched = s1.allocate(kib);
  const hold held{s1};
  s1.fill(data, 1);
  s1.fill(data, 2);
  EXPECT_ERROR(s1.fill(data, 3), queue_full, "3 unfinished commands");
  EXPECT_ERROR(s1.fill(untouched, 3), queue_full, "max_backlog");
  EXPECT_TRUE(untouched.idle().ready());
  held.release();
  s1.sync().get();
  EXPECT_EQ(contents(s1, data), bytes(kib, 2));
}

TEST_P(conformance, a_read_waits_for_earlier_uses_and_a_use_for_earlier_reads_and_writes) {
  const auto nothing = [](task&) {};
  const stream third = dev.make_stream();
  buffer cache = filled(s1, kib, 1);
  const std::array<std::pair<access, access>, 4> conflicts{{{use(cache), read(cache)},
                                                            {read(cache), use(cache)},
                                                            {write(cache), use(cache)},
                                                            {use(cache), write(cache)}}};
  for (const auto& [first, second] : conflicts) {
    const hold held{s1};
    const mark earlier = s1.submit(nothing, std::array{first});
    const mark later = s2.submit(nothing, std::array{second});
    third.submit(nothing).sync().get();
    const future<void> done = later.sync();
    EXPECT_FALSE(done.ready());
    held.release();
    done.wait();
    EXPECT_TRUE(earlier.finished());
  }

  const hold held{s1};
  s1.fill(use(cache), 2);
  future<bytes> seen = s2.download<std::uint8_t>(cache);
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 2));
}

TEST_P(conformance, a_use_that_fails_or_is_skipped_fails_no_other_command) {
  buffer cache = filled(s1, kib, 1);
  const auto refuse = [](task&) { throw std::runtime_error{"bad slice"}; };
  const mark failed = s1.submit(refuse, use(cache));
  s1.submit({.deadline = std::chrono::steady_clock::now()}, refuse, use(cache));
  EXPECT_EQ(contents(s2, cache), bytes(kib, 1));
  EXPECT_ERROR(failed.sync().get(), task_failed, "bad slice");
}

} // namespace
} // namespace troupe::testing
