#include "tests/conformance/conformance.hpp"

#include <memory_resource>
#include <thread>

namespace troupe::testing {
namespace {

TEST_P(conformance, shutdown_finishes_what_was_submitted) {
  const gate begun;
  s1.submit([begun](task&) { begun.wait(); });
  const buffer data = filled(s1, kib, 7);
  future<bytes> seen = s2.download<std::uint8_t>(data);

  // From a task it only begins, so the commands above are still queued when it does.
  dev.make_stream().submit([&, begun](task&) {
    rt->shutdown();
    begun.open();
  });
  begun.wait();
  rt->shutdown();
  ASSERT_TRUE(seen.ready());
  EXPECT_EQ(seen.get(), bytes(kib, 7));
}

TEST_P(conformance, handles_outlive_the_runtime) {
  buffer data = filled(s1, kib, 1);
  buffer pinned = dev.allocate_pinned(kib);
  const allocator memory = s1.allocator();
  void* pointer = memory.allocate(kib);
  const mark done = s2.copy(pinned, data);
  rt.reset();

  EXPECT_EQ(data.data(), nullptr);
  EXPECT_EQ(data.size(), kib);
  EXPECT_TRUE(done.finished());
  EXPECT_ERROR(s1.allocate(kib), shut_down, "");
  EXPECT_ERROR(s1.try_allocate(kib), shut_down, "");
  EXPECT_ERROR(s1.fill(data, 1), shut_down, "");
  EXPECT_ERROR(s1.upload(data, bytes(kib)), shut_down, "");
  EXPECT_ERROR(dev.make_stream(), shut_down, "");
  EXPECT_ERROR(dev.trim().get(), shut_down, "");
  EXPECT_ERROR(dev.drain().get(), shut_down, "");
  memory.deallocate(pointer);
  EXPECT_EQ(dev.stats().reserved_bytes, 0U);

  bool continued = false;
  done.sync().then([&](future<void> result) { continued = result.error() == nullptr; });
  EXPECT_TRUE(continued);
}

TEST_P(conformance, a_container_outlives_the_runtime_and_its_memory_goes_when_it_does) {
  const auto reserved_bytes = [&] {
    return dev.stats().reserved_bytes + dev.stats().pinned.reserved_bytes;
  };
  host_resource lender{s1.allocator()};
  const buffer not_lent = dev.allocate(8 * unit);
  std::optional<std::pmr::vector<char>> small{std::in_place, kib, 1, &lender};
  (void)std::pmr::vector<char>(4 * unit, 0, &lender);
  std::optional<std::pmr::vector<char>> large{std::in_place, unit + kib, 2, &lender};
  rt.reset();

  EXPECT_LE(reserved_bytes(), 5 * unit);
  EXPECT_EQ(std::ranges::count(*small, 1), kib);
  EXPECT_ERROR(small->reserve(mib), shut_down, "");
  small.reset();
  EXPECT_EQ(std::ranges::count(*large, 2), unit + kib);
  large.reset();
  EXPECT_EQ(reserved_bytes(), 0U);
}

TEST_P(conformance, an_allocators_memory_outlives_the_runtime_until_it_is_freed) {
  const allocator memory = s1.allocator();
  void* const first = memory.allocate(kib);
  void* const second = memory.allocate(kib);
  rt.reset();
  memory.deallocate(first);
  memory.deallocate(first);
  EXPECT_EQ(dev.stats().reserved_bytes, unit);
  if (!asynchronous())
    std::fill_n(static_cast<char*>(second), kib, 1);
  memory.deallocate(second);
  EXPECT_EQ(dev.stats().reserved_bytes, 0U);
}

TEST_P(conformance, a_container_that_races_a_shutdown_is_whole_or_refused) {
  host_resource lender{s1.allocator()};
  const gate running;
  const std::jthread borrower{[&] {
    const auto borrow_until_refused = [&] {
      for (;; running.open())
        EXPECT_EQ(std::ranges::count(std::pmr::vector<char>(64 * kib, 1, &lender), 1), 64 * kib);
    };
    EXPECT_ERROR(borrow_until_refused(), shut_down, "");
  }};
  running.wait();
  rt->shutdown();
}

TEST_P(conformance, a_buffer_may_be_the_last_to_go) {
  const place where = dev.place();
  const buffer last = filled(s1, kib, 1);
  stop();
  EXPECT_EQ(last.place(), where);
  EXPECT_FALSE(last.stream());
  EXPECT_TRUE(last.idle().ready());
}

TEST_P(conformance, threads_may_allocate_submit_and_drop_through_a_shutdown) {
  std::vector<std::jthread> threads;
  for (const stream& own : {s1, s2, s2}) {
    const gate running;
    threads.emplace_back([own, other = s1, running] {
      const auto work_until_refused = [&] {
        for (;; running.open()) {
          buffer data = filled(own, kib, 1);
          (void)own.allocate(kib);
          other.fill(data, 2).sync().get();
          own.fill(data, 3);
        }
      };
      EXPECT_ERROR(work_until_refused(), shut_down, "");
    });
    running.wait();
  }
  stop();
}

TEST_P(conformance, a_transfer_that_races_a_shutdown_is_whole_or_refused) {
  const bytes source(32 * mib, 7);
  buffer data = filled(s1, source.size(), 7);
  const gate running;
  const std::jthread mover{[&] {
    const auto move_until_refused = [&] {
      for (;; running.open()) {
        s1.upload(data, source);
        EXPECT_EQ(s1.download(read<std::uint8_t>(data, {0, kib})).get(), bytes(kib, 7));
      }
    };
    EXPECT_ERROR(move_until_refused(), shut_down, "");
  }};
  running.wait();
  rt->shutdown();
}

} // namespace
} // namespace troupe::testing
