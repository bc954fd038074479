// More than one way to the same memory: wraps that overlap, and accesses that outlive a buffer.

#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

/// Memory of the device that no buffer owns.
class raw_memory {
public:
  explicit raw_memory(const stream& on)
      : on_(on), begin_(static_cast<std::byte*>(on.allocator().allocate(4 * kib))) {
    buffer all = wrap(0, 4 * kib);
    on.fill(all, 1).sync().get();
  }

  raw_memory(const raw_memory&) = delete;
  raw_memory& operator=(const raw_memory&) = delete;

  ~raw_memory() {
    on_.device().sync().wait();
    on_.allocator().deallocate(begin_);
  }

  [[nodiscard]] buffer wrap(std::size_t offset, std::size_t size) const {
    return on_.device().wrap(begin_ + offset, size);
  }

private:
  stream on_;
  std::byte* begin_;
};

/// Writes through one buffer on a held stream, and reads the last byte of the other on a free one.
void expect_ordered(const stream& writing, buffer& to, const stream& reading, const buffer& from,
                    std::uint8_t value) {
  const hold held{writing};
  const mark written = writing.fill(to, value);
  const mark next = reading.submit([](task&) {}, read(from));
  future<bytes> seen = reading.download(read<std::uint8_t>(from, {from.size() - 1}));
  writing.device().make_stream().submit([](task&) {}).sync().get();
  EXPECT_FALSE(next.finished());
  held.release();
  EXPECT_EQ(seen.get(), bytes{value});
}

TEST_P(conformance, wraps_that_overlap_are_ordered_as_one_buffer_whichever_came_first) {
  const raw_memory memory{s1};
  buffer first = memory.wrap(kib, kib);
  buffer same = memory.wrap(kib, kib);
  buffer around = memory.wrap(0, 2 * kib);
  buffer last_byte = memory.wrap(2 * kib - 1, 1);
  std::uint8_t value = 1;
  for (buffer* to : {&first, &same, &around, &last_byte})
    for (const buffer* from : {&first, &same, &around, &last_byte})
      expect_ordered(s1, *to, s2, *from, ++value);
}

mark fail_to_write(const stream& on, buffer& target) {
  return on.submit([](task&) { throw std::runtime_error{"no result"}; }, overwrite(target));
}

void expect_failed_contents(const stream& on, const buffer& source) {
  EXPECT_ERROR(on.download<std::uint8_t>(source).get(), dependency_failed, "no result");
  EXPECT_ERROR(source.idle().get(), task_failed, "no result");
}

TEST_P(conformance, a_failed_write_fails_the_readers_of_all_that_overlaps_it) {
  buffer own = filled(s1, 4 * kib, 1);
  const auto part = [&](std::size_t offset, std::size_t size) {
    return dev.wrap(static_cast<std::byte*>(own.data()) + offset, size);
  };
  buffer first = part(kib, kib);
  buffer same = part(kib, kib);
  buffer around = part(0, 2 * kib);
  buffer all = part(0, 4 * kib);
  const std::array ways{&own, &first, &same, &around, &all};
  for (buffer* to : ways) {
    for (buffer* mended_through : {to, &own, &all}) {
      fail_to_write(s1, *to);
      for (const buffer* from : ways)
        expect_failed_contents(s2, *from);
      expect_failed_contents(s2, part(kib + 1, 1));
      s2.fill(*mended_through, 2);
      for (const buffer* from : ways)
        EXPECT_EQ(contents(s1, *from).at(kib - 1), 2);
    }
  }
}

TEST_P(conformance, a_failed_write_through_a_wrap_outlasts_it_and_spares_its_neighbour) {
  const buffer own = filled(s1, 2 * kib, 1);
  const buffer high = dev.wrap(static_cast<std::byte*>(own.data()) + kib, kib);
  {
    buffer low = dev.wrap(own.data(), kib);
    fail_to_write(s1, low);
  }
  EXPECT_EQ(contents(s2, high), bytes(kib, 1));
  expect_failed_contents(s2, own);
  s1.wait({}).sync().get();
  flush();
  expect_failed_contents(s2, dev.wrap(own.data(), kib));
  expect_failed_contents(s2, dev.wrap(own.data(), kib / 2));
}

TEST_P(conformance, an_unread_failure_of_a_wrap_reaches_the_next_sync_once_it_is_dropped) {
  const raw_memory memory{s1};
  {
    buffer wrapped = memory.wrap(0, kib);
    fail_to_write(s1, wrapped);
  }
  EXPECT_ERROR(s1.sync().get(), task_failed, "no result");
}

TEST_P(conformance, a_wrap_comes_after_the_work_of_one_that_has_been_dropped) {
  const raw_memory memory{s1};
  const hold held{s1};
  {
    buffer dropped = memory.wrap(0, 2 * kib);
    s1.fill(dropped, 2);
  }
  const buffer later = memory.wrap(kib, kib);
  future<bytes> seen = s2.download<std::uint8_t>(later);
  const future<void> idle = later.idle();
  EXPECT_FALSE(idle.ready());
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 2));
}

TEST_P(conformance, wraps_that_only_touch_do_not_wait_for_each_other) {
  const raw_memory memory{s1};
  const buffer all = memory.wrap(0, 4 * kib);
  buffer low = memory.wrap(0, kib);
  buffer high = memory.wrap(kib, kib);
  const hold held{s1};
  const mark stuck = s1.fill(low, 2);
  s2.fill(high, 3).sync().get();
  EXPECT_FALSE(stuck.finished());
}

TEST_P(conformance, a_wrap_of_a_buffers_memory_is_ordered_with_it_until_that_is_dropped) {
  buffer own = filled(s1, 2 * kib, 1);
  buffer wrapped = dev.wrap(static_cast<std::byte*>(own.data()) + kib, kib);
  expect_ordered(s1, own, s2, wrapped, 2);
  expect_ordered(s2, wrapped, s1, own, 3);

  const hold held{s2};
  future<bytes> seen = s2.download<std::uint8_t>(wrapped);
  own = {};
  const buffer next = filled(s1, 2 * kib, 4);
  EXPECT_ERROR(s1.fill(wrapped, 5), invalid_argument, "own buffer has been dropped");
  held.release();
  EXPECT_EQ(seen.get(), bytes(kib, 3));
  settle();
  EXPECT_EQ(dev.stats().live_bytes, next.size());
}

TEST_P(conformance, the_hosts_wrap_of_pinned_memory_is_ordered_with_its_buffer) {
  buffer pinned = dev.allocate_pinned(kib);
  const device cpu = rt->device("cpu");
  const buffer wrapped = cpu.wrap(pinned.data(), kib);
  expect_ordered(s1, pinned, cpu.make_stream(), wrapped, 2);
  rt->shutdown();
  EXPECT_EQ(wrapped.data(), nullptr);
}

TEST_P(conformance, a_wrap_of_fast_memory_is_ordered_with_the_planned_buffer_there) {
  for (const std::size_t size : {kib, 2 * kib}) {
    s1.set_fast_memory(s1.allocate(size)).get();
    const memory_plan plan = dev.make_memory_plan();
    (void)plan.begin_run(s1).allocate(kib);
    plan.sync().get();
    buffer planned = plan.begin_run(s1).allocate(kib);
    ASSERT_EQ(plan.stats().fast_bytes, kib);
    buffer wrapped = dev.wrap(planned.data(), kib);
    expect_ordered(s1, planned, s2, wrapped, 2);
    expect_ordered(s2, wrapped, s1, planned, 3);
  }
}

TEST_P(conformance, an_access_that_has_outlived_its_buffer_is_refused) {
  const raw_memory memory{s2};
  s1.set_fast_memory(s1.allocate(kib)).get();
  const memory_plan plan = dev.make_memory_plan();
  s1.fill(use(plan.begin_run(s1).allocate(kib)), 0).sync().get();
  plan.sync().get();

  const std::array<std::function<buffer()>, 3> ways{
      [&] { return s1.allocate(kib); }, [&] { return memory.wrap(0, kib); },
      [&] { return plan.begin_run(s1).allocate(kib); }};
  for (const auto& make : ways) {
    buffer data = make();
    const auto stale = overwrite<std::uint8_t>(data);
    const auto stale_source = read<std::uint8_t>(data);
    buffer moved = std::move(data);
    s1.fill(stale, 1).sync().get();
    moved = {};

    buffer next = make();
    s1.fill(next, 2);
    EXPECT_ERROR(s1.fill(stale, 3), invalid_argument, "has been dropped");
    EXPECT_ERROR(s1.upload(stale, bytes(kib, 3)), invalid_argument, "has been dropped");
    EXPECT_ERROR(s1.submit([](task&) {}, stale), invalid_argument, "has been dropped");
    EXPECT_ERROR(s1.run([](task&) {}, stale), invalid_argument, "has been dropped");
    EXPECT_ERROR(s1.download(stale_source), invalid_argument, "has been dropped");
    EXPECT_EQ(contents(s1, next), bytes(kib, 2));
  }
  EXPECT_NE(plan.stats().fast_bytes, 0U);
}

TEST_P(conformance, an_access_that_has_outlived_its_runtime_is_refused) {
  const auto stale = [] {
    const runtime other;
    buffer data = other.device("cpu").allocate(kib);
    return overwrite(data);
  }();
  const runtime next; // It may lie where the other did.
  const buffer data = next.device("cpu").allocate(kib);
  EXPECT_ERROR(data.stream().fill(stale, 1), invalid_argument, "has been dropped");
  EXPECT_ERROR(s1.submit([](task&) {}, stale), invalid_argument, "has been dropped");
}

} // namespace
} // namespace troupe::testing
