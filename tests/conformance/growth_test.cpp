// Requests that keep rising in size, and the memory that they leave behind.

#include "tests/conformance/conformance.hpp"

#include <random>

namespace troupe::testing {
namespace {

/// Returns when the segments that have been given back so far are freed. The thread that frees them
/// also runs a wrap's release function, in turn.
void await_frees(const device& on) {
  const gate released;
  (void)on.wrap(nullptr, 0, [released] { released.open(); });
  released.wait();
}

/// The peak of pinned memory while one batch at a time is live, each larger than the last.
std::size_t peak_of_batches(const device& on, std::size_t first, std::size_t last) {
  constexpr std::size_t batches = 200;
  for (std::size_t index = 0; index < batches; ++index) {
    (void)on.allocate_pinned(first + (last - first) * index / (batches - 1));
    await_frees(on);
  }
  return on.stats().pinned.peak_reserved_bytes;
}

TEST_P(conformance, pinned_batches_that_rise_lock_at_most_three_times_the_largest) {
  for (const auto& [first, last] :
       {std::pair{4 * mib, 114 * mib}, {kib, 65 * mib}, {21 * mib, 40 * mib}}) {
    start();
    EXPECT_LE(peak_of_batches(dev, first, last), 3 * last) << "from " << first;
    EXPECT_LE(dev.stats().pinned.driver_calls, 20U);
  }
}

TEST_P(conformance, pinned_batches_rise_beside_work_that_keeps_anything_from_being_freed) {
  const hold held{s1};
  for (std::size_t size = 4 * mib; size <= 114 * mib; size += mib / 2)
    (void)dev.allocate_pinned(size);
  EXPECT_LE(dev.stats().pinned.peak_reserved_bytes, 3 * mib * 114);
}

TEST_P(conformance, tensors_that_grow_by_a_token_reserve_at_most_half_as_much_again) {
  if (dev.properties().virtual_memory)
    GTEST_SKIP() << "pages are not outgrown";
  struct cache {
    std::size_t tensors;
    std::size_t token_bytes;
    std::size_t tokens;
  };
  for (const cache each :
       {cache{56, 4 * kib, 2048}, {56, 6 * kib, 250}, {56, 32 * kib, 400}, {200, 10 * kib, 220}}) {
    start();
    std::vector<buffer> tensors(each.tensors);
    std::uint64_t calls = 0;
    for (std::size_t length = 1; length <= each.tokens; ++length) {
      for (buffer& tensor : tensors) {
        tensor = s1.allocate(length * each.token_bytes);
        if (std::exchange(calls, dev.stats().driver_calls) != calls)
          await_frees(dev);
      }
    }
    const device_stats now = dev.stats();
    EXPECT_LE(now.peak_reserved_bytes, now.live_bytes / 2 * 3) << each.tensors << " tensors";
  }
}

TEST_P(conformance, graphs_that_rise_take_at_most_twice_the_pool_of_graphs_that_fall) {
  if (dev.place().kind != device_kind::cuda && dev.place().kind != device_kind::hip)
    GTEST_SKIP() << "it has no graphs";
  constexpr std::size_t count = 32;
  const auto pool_bytes = [this](std::size_t step, std::size_t temporaries, bool rising,
                                 config settings = {}) {
    start(std::move(settings));
    const graph_pool pool = dev.make_graph_pool();
    std::vector<graph> all;
    for (std::size_t index = 0; index < count; ++index) {
      const auto body = [=, size = step * (rising ? index + 1 : count - index)](task& t) {
        for (std::size_t each = 1; each <= temporaries; ++each)
          launch_fill(t, t.temporary(each * size), 1, kib);
      };
      all.push_back(s1.capture(pool, body).get());
    }
    for (const graph& each : all)
      s1.launch(each);
    s1.sync().get();
    return dev.stats().graph_bytes;
  };
  EXPECT_LE(pool_bytes(4 * mib, 1, false), 144 * mib);
  EXPECT_LE(pool_bytes(4 * mib, 1, true, {.limit = 400 * mib}), 2 * mib * 144);
  for (const auto& [step, temporaries] : {std::pair{4 * mib, 1U}, {5 * mib, 1U}, {3 * mib, 2U}})
    EXPECT_LE(pool_bytes(step, temporaries, true), 2 * pool_bytes(step, temporaries, false))
        << temporaries << " in steps of " << step;
}

TEST_P(conformance, a_workload_that_repeats_soon_calls_the_driver_no_more) {
  const auto pass = [this] {
    std::mt19937 random{1};
    std::vector<buffer> live(8);
    for (std::size_t step = 1; step <= 400; ++step) // It outgrows its segments within a pass.
      live[random() % live.size()] = s1.allocate(step * (random() % (100 * kib)));
  };
  for (int count = 0; count < 3; ++count)
    pass();
  const std::uint64_t calls = dev.stats().driver_calls;
  for (int count = 0; count < 3; ++count)
    pass();
  EXPECT_EQ(dev.stats().driver_calls, calls);
}

} // namespace
} // namespace troupe::testing
