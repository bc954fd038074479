#include "tests/conformance/conformance.hpp"

#include <cstring>
#include <thread>

namespace troupe::testing {
namespace {

std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

TEST_P(conformance, a_buffer_knows_its_size_place_stream_and_base) {
  const buffer first = s1.allocate(1000);
  const buffer second = s1.allocate(1);
  EXPECT_EQ(first.size(), 1000U);
  EXPECT_EQ(first.place(), dev.place());
  EXPECT_EQ(first.stream(), s1);
  EXPECT_NE(first.stream(), s2);
  EXPECT_EQ(address_of(first.data()) % 256, 0U);
  EXPECT_EQ(first.base(), first.data());
  EXPECT_EQ(second.base(), first.base());
  EXPECT_EQ(address_of(second.data()), address_of(first.data()) + 1024);
  EXPECT_EQ(dev.stats().live_bytes, 1024U + 256);
}

TEST_P(conformance, zero_bytes_know_their_place_and_cost_nothing) {
  buffer nothing = s1.allocate(0);
  EXPECT_TRUE(nothing);
  EXPECT_EQ(nothing.data(), nullptr);
  EXPECT_EQ(nothing.place(), dev.place());
  s1.upload(nothing, bytes{});
  s2.fill(nothing, 1);
  EXPECT_EQ(contents(s2, nothing), bytes{});
  EXPECT_EQ(dev.stats().reserved_bytes, 0U);
  EXPECT_EQ(dev.stats().driver_calls, 0U);
}

TEST_P(conformance, a_warm_cache_makes_no_driver_call) {
  const auto churn = [&] {
    for (const std::size_t size : {3 * mib, 100 * kib, 9 * mib, kib}) {
      const buffer first = s1.allocate(size);
      const buffer second = s1.allocate(size);
    }
  };
  churn();
  const device_stats warm = dev.stats();
  churn();
  EXPECT_EQ(dev.stats().driver_calls, warm.driver_calls);
  EXPECT_EQ(warm.live_bytes, 0U);
  EXPECT_EQ(warm.cached_bytes, warm.reserved_bytes);
}

TEST_P(conformance, a_shared_buffer_is_freed_with_its_last_owner) {
  auto shared = std::make_shared<buffer>(s1.allocate(kib));
  auto other = shared;
  shared.reset();
  EXPECT_EQ(dev.stats().live_bytes, kib);
  std::thread{[last = std::move(other)]() mutable { last.reset(); }}.join();
  EXPECT_EQ(dev.stats().live_bytes, 0U);
}

TEST_P(conformance, the_default_stream_can_be_replaced) {
  const buffer before = dev.allocate(kib);
  EXPECT_EQ(before.stream(), dev.default_stream());
  dev.set_default_stream(s2);
  s2 = {};
  const std::optional<buffer> after = dev.try_allocate(kib);
  ASSERT_TRUE(after);
  EXPECT_EQ(after->stream(), dev.default_stream());
  EXPECT_TRUE(after->stream());
  EXPECT_FALSE(before.stream());
  EXPECT_ERROR(runtime{}.device().set_default_stream(s1), invalid_argument, "its own streams");
}

TEST_P(conformance, pinned_memory_is_on_the_host_and_counted_apart) {
  start({.pinned_limit = 8 * mib});
  buffer pinned = dev.allocate_pinned(3 * mib);
  EXPECT_TRUE(pinned.place().pinned && pinned.place().on_host());
  std::memset(pinned.data(), 7, pinned.size());
  EXPECT_EQ(dev.stats().pinned.live_bytes, 3 * mib);
  EXPECT_EQ(dev.stats().reserved_bytes, 0U);
  EXPECT_ERROR(dev.allocate_pinned(6 * mib), out_of_memory, "(pinned)");
  pinned = {};
  EXPECT_EQ(dev.allocate_pinned(6 * mib).size(), 6 * mib);
}

TEST_P(conformance, an_allocator_frees_by_pointer_from_any_thread) {
  const allocator memory = s1.allocator();
  EXPECT_EQ(memory, s1.allocator());
  EXPECT_EQ(memory.allocate(0), nullptr);
  void* pointer = memory.allocate(kib);
  buffer out = s1.allocate(kib);
  {
    const hold held{s1};
    s1.submit(
        [pointer](task& t, view<std::byte> to) {
          launch_fill(t, pointer, 5, kib);
          launch_copy(t, to.data(), pointer, kib);
        },
        overwrite(out));
    std::thread{[&] { memory.deallocate(pointer); }}.join();
  }
  EXPECT_EQ(contents(s1, out), bytes(kib, 5));
  s1.trim().get(); // Passes through both actors, behind the free.
  settle();
  EXPECT_EQ(dev.stats().live_bytes, kib);
}

TEST_P(conformance, a_task_reuses_at_once_what_it_frees_by_pointer) {
  start({.limit = 16 * mib});
  s1.submit([memory = s1.allocator()](task& t) {
      for (int round = 0; round < 20; ++round) {
        void* pointer = memory.allocate(12 * mib);
        launch_fill(t, pointer, 1, kib);
        memory.deallocate(pointer);
      }
    })
      .sync()
      .get();
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 12 * mib);
}

TEST_P(conformance, freeing_a_strange_pointer_is_logged_and_harmless) {
  std::string logged;
  start({.log_sink = [&](log_level, std::string_view line) { logged = line; }});
  const buffer kept = s1.allocate(kib);
  s1.allocator().deallocate(kept.data());
  s1.trim().get();
  EXPECT_THAT(logged, ::testing::HasSubstr("not a live allocation"));
  EXPECT_EQ(dev.stats().live_bytes, kib);
  stop();
}

TEST_P(conformance, threads_that_share_a_stream_never_get_the_same_bytes) {
  constexpr std::size_t per_thread = 500;
  std::vector<std::vector<buffer>> kept(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kept.size());
    for (std::vector<buffer>& own : kept) {
      threads.emplace_back([&] {
        for (std::size_t step = 0; step < per_thread; ++step) {
          const buffer brief = s1.allocate(step * 100);
          own.push_back(s1.allocate(512));
        }
      });
    }
  }
  std::vector<std::uintptr_t> addresses;
  for (const std::vector<buffer>& own : kept)
    for (const buffer& each : own)
      addresses.push_back(address_of(each.data()));
  std::ranges::sort(addresses);
  const auto overlap = [](std::uintptr_t low, std::uintptr_t high) { return high - low < 512; };
  EXPECT_EQ(std::ranges::adjacent_find(addresses, overlap), addresses.end());
  EXPECT_EQ(dev.stats().live_bytes, kept.size() * per_thread * 512);
}

TEST_P(conformance, with_caching_off_memory_goes_back_as_soon_as_it_is_idle) {
  start({.caching = false});
  const auto await_reserved = [this](std::size_t main_bytes, std::size_t pinned_bytes) {
    while (dev.stats().reserved_bytes != main_bytes ||
           dev.stats().pinned.reserved_bytes != pinned_bytes)
      std::this_thread::yield();
  };
  const buffer kept = filled(s1, unit, 1);
  buffer dropped = s1.allocate(2 * unit);
  buffer pinned = dev.allocate_pinned(unit);
  await_reserved(3 * unit, unit);
  dropped = {};
  pinned = {};
  await_reserved(unit, 0);

  const hold held{s1};
  filled(s1, 2 * unit, 2);
  flush();
  flush(); // The first is answered before the device actor looks for idle memory.
  EXPECT_EQ(dev.stats().reserved_bytes, 3 * unit);
  held.release();
  await_reserved(unit, 0);
  EXPECT_TRUE(contents(s2, kept) == bytes(unit, 1));
}

} // namespace
} // namespace troupe::testing
