#include "tests/conformance/conformance.hpp"

#include <cstring>

namespace troupe::testing {
namespace {

TEST_P(conformance, a_loop_over_a_held_stream_does_not_hoard_memory) {
  constexpr std::size_t size = 4 * mib;
  start({.limit = 3 * size});
  const hold held{s2};
  int waits = 0;
  for (int round = 0; round < 100; ++round) {
    std::optional<buffer> block = s1.try_allocate(size);
    if (!block) {
      ++waits;
      held.release();
      settle();
      block = s1.allocate(size);
    }
    s1.wait(s2.fill(overwrite(*block, {0, kib}), 1));
  }
  // A GPU stream reuses what it already waits for. The host could touch a CPU block at once.
  if (asynchronous()) {
    EXPECT_EQ(waits, 0);
    EXPECT_EQ(dev.stats().peak_reserved_bytes, size);
  } else {
    EXPECT_GT(waits, 0);
  }
}

TEST_P(conformance, a_held_reader_sees_the_bytes_of_a_dropped_buffer) {
  buffer a = filled(s1, 64 * kib, 0xaa);
  const hold held{s2};
  future<bytes> seen = s2.download<std::uint8_t>(a);
  a = {};
  EXPECT_EQ(dev.stats().pending_bytes, 64 * kib);
  const buffer b = filled(s1, 64 * kib, 0xbb);
  s1.sync().get();
  held.release();
  EXPECT_EQ(seen.get(), bytes(64 * kib, 0xaa));
}

TEST_P(conformance, pinned_memory_returns_to_the_host_only_after_its_copy) {
  buffer target = s1.allocate(kib);
  buffer first = dev.allocate_pinned(kib);
  std::memset(first.data(), 'x', kib);
  const hold held{s1};
  s1.copy(target, first);
  first = {};
  const buffer second = dev.allocate_pinned(kib);
  std::memset(second.data(), 'y', kib);
  held.release();
  EXPECT_EQ(contents(s1, target), bytes(kib, 'x'));
}

TEST_P(conformance, the_source_of_an_upload_may_go_at_once) {
  for (const std::size_t pinned_limit : {16 * mib, std::size_t{0}}) {
    start({.pinned_limit = pinned_limit});
    buffer staged = s1.allocate(kib);
    buffer taken = s1.allocate(kib);
    {
      const hold held{s1};
      bytes source(kib, 'x');
      s1.upload(staged, source);
      s1.upload(taken, bytes(kib, 'z'));
      std::ranges::fill(source, 'y');
    }
    EXPECT_EQ(contents(s2, staged), bytes(kib, 'x'));
    EXPECT_EQ(contents(s2, taken), bytes(kib, 'z'));
  }
}

TEST_P(conformance, reused_memory_carries_its_old_work_to_another_stream) {
  const hold held{s1};
  buffer old = filled(s1, kib, 1);
  future<bytes> seen = s1.download<std::uint8_t>(old);
  const void* address = old.data();
  old = {};

  buffer reused = s1.allocate(kib);
  EXPECT_EQ(reused.data() == address, asynchronous());
  s2.fill(use(reused), 2);
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 1));
  s2.sync().get();
  EXPECT_EQ(contents(s1, reused), bytes(kib, 2));
}

TEST_P(conformance, a_temporary_never_lands_on_memory_that_queued_commands_need) {
  const gate start_task;
  s1.submit([start_task](task& t) {
    start_task.wait();
    launch_fill(t, t.temporary(kib), 0xee, kib);
  });
  buffer input = s1.allocate(kib);
  s2.fill(input, 1).sync().get();
  future<bytes> seen = s1.download<std::uint8_t>(input);
  input = {};
  start_task.open();
  EXPECT_EQ(seen.get(), bytes(kib, 1));
}

TEST_P(conformance, a_closed_stream_finishes_its_work_and_keeps_its_memory_until_then) {
  stream brief = dev.make_stream();
  const hold held{brief};
  buffer a = filled(brief, kib, 1);
  const buffer survivor = filled(brief, kib, 3);
  future<bytes> seen = brief.download<std::uint8_t>(a);
  a = {};
  brief = {};
  EXPECT_FALSE(survivor.stream());

  const stream next = dev.make_stream();
  const buffer b = filled(next, kib, 2);
  next.sync().get();
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 1));
  EXPECT_EQ(contents(next, survivor), bytes(kib, 3));
}

TEST_P(conformance, buffers_stay_ordered_across_many_short_lived_streams) {
  buffer carried = filled(s1, kib, 0);
  for (std::uint8_t round = 1; round <= 50; ++round) {
    const stream brief = dev.make_stream();
    EXPECT_NE(carried.stream(), brief);
    buffer next = brief.allocate(kib);
    brief.copy(next, carried);
    brief.fill(write(next, {round, 1}), round);
    carried = std::move(next);
  }
  const bytes result = contents(s2, carried);
  for (std::uint8_t round = 0; round <= 50; ++round)
    EXPECT_EQ(result[round], round);
}

TEST_P(conformance, drain_completes_when_the_pending_blocks_are_cached) {
  buffer a = s1.allocate(kib);
  const hold held{s2};
  s2.fill(a, 1);
  a = {};
  EXPECT_EQ(dev.stats().pending_blocks, 1U);
  EXPECT_EQ(dev.stats().live_bytes, 0U);
  future<void> drained = dev.drain();
  s1.trim().get();
  EXPECT_FALSE(drained.ready());
  held.release();
  drained.get();
  EXPECT_EQ(dev.stats().pending_blocks, 0U);
  EXPECT_EQ(dev.stats().cached_bytes, dev.stats().reserved_bytes);
}

TEST_P(conformance, pending_blocks_are_released_together_past_the_threshold) {
  const gate announced;
  std::size_t announced_bytes = 0;
  std::size_t pending_then = 0;
  start({.release_threshold = 2 * kib, .before_release = [&](place where, std::size_t size) {
           EXPECT_EQ(where, dev.place());
           announced_bytes = size;
           pending_then = dev.stats().pending_bytes;
           (void)s1.allocate(8 * mib); // Misses the cache, and must not wait for this very thread.
           announced.open();
         }});
  std::array blocks{s1.allocate(kib), s1.allocate(kib), s1.allocate(kib)};
  for (buffer& block : blocks) {
    EXPECT_FALSE(announced.is_open());
    const hold held{s2};
    const mark used = s2.fill(block, 1);
    block = {};
    held.release();
    used.sync().get();
  }
  announced.wait();
  EXPECT_GE(announced_bytes, 2 * kib);
  EXPECT_EQ(pending_then, 3 * kib);
  settle();
  stop();
}

TEST_P(conformance, a_span_by_another_name_is_staged_too) {
  struct borrowed {
    [[nodiscard]] const std::uint8_t* begin() const { return source->data(); }
    [[nodiscard]] const std::uint8_t* end() const { return source->data() + source->size(); }
    const bytes* source;
  };
  bytes source(kib, 1);
  buffer data = s1.allocate(kib);
  const hold held{s1};
  s1.upload(data, borrowed{&source});
  source[0] = 99;
  held.release();
  EXPECT_EQ(contents(s1, data), bytes(kib, 1));
}

TEST_P(conformance, a_task_may_work_on_a_buffer_that_it_allocates_on_its_own_stream) {
  const gate start_task;
  buffer input = filled(s1, kib, 7);
  buffer output;
  const gate allocated;
  s1.submit([&, start_task, allocated](task& t) {
    start_task.wait();
    output = s1.allocate(kib);
    launch_fill(t, output.data(), 9, kib);
    allocated.open();
  });
  future<bytes> seen = s1.download<std::uint8_t>(input);
  input = {};
  start_task.open();
  allocated.wait();
  EXPECT_EQ(contents(s2, output), bytes(kib, 9));
  EXPECT_EQ(seen.get(), bytes(kib, 7));
}

} // namespace
} // namespace troupe::testing
