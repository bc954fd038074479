// Sparse buffers.

#include "tests/paging/paging.hpp"

#include <atomic>
#include <latch>
#include <thread>

namespace troupe::testing {
namespace {

bytes contents_of(const stream& on, const buffer& source, range part) {
  return on.download(read<std::uint8_t>(source, part)).get();
}

TEST_P(paging, an_empty_sparse_buffer_refuses_every_call) {
  const sparse_buffer none;
  EXPECT_ERROR(none.commit({{0, 1}}), invalid_argument, "");
  EXPECT_ERROR(none.decommit({{0, 1}}), invalid_argument, "");
  EXPECT_ERROR(none.committed_bytes(), invalid_argument, "");
  EXPECT_ERROR(none.page_bytes(), invalid_argument, "");
}

TEST_P(paging, a_sparse_buffer_has_memory_only_for_the_pages_of_its_ranges) {
  start(4);
  constexpr std::size_t size = std::size_t{64} << 30U;
  sparse_buffer cache = s1.allocate_sparse(size);
  EXPECT_EQ(cache.size(), size);
  EXPECT_EQ(cache.page_bytes(), page());
  EXPECT_EQ(cache.committed_bytes() + dev.stats().live_bytes, 0U);

  const void* const base = cache.data();
  const std::vector<range> parts{{0, 1}, {size / 2 - 1, 2}, {size - 3}};
  cache.commit(parts).get();
  EXPECT_EQ(cache.data(), base);
  EXPECT_EQ(cache.committed_bytes(), 4 * page());
  EXPECT_EQ(dev.stats().paging.mapped_bytes, 4 * page());
  for (const range& part : parts) {
    s1.fill(write(cache, part), 7);
    EXPECT_THAT(contents_of(s2, cache, part), ::testing::Each(7));
  }
}

TEST_P(paging, committing_again_keeps_the_bytes_and_counts_each_page_once) {
  start(2);
  sparse_buffer cache = s1.allocate_sparse(8 * unit);
  cache.commit({{0, kib}}).get();
  s1.upload(write(cache, {0, kib}), pattern(1, kib));
  future<void> first = cache.commit({{0, 2 * unit}, {kib, unit}, {5, 0}});
  cache.commit({{0, 2 * unit}}).get();
  first.get();
  cache.commit({}).get();
  EXPECT_EQ(cache.committed_bytes(), 2 * unit);
  EXPECT_EQ(contents_of(s1, cache, {0, kib}), pattern(1, kib));
}

TEST_P(paging, a_range_outside_a_sparse_buffer_is_refused_with_all_of_its_list) {
  start(2);
  const sparse_buffer cache = s1.allocate_sparse(unit + 1);
  cache.commit({{unit, 1}}).get();
  for (const range outside : {range{0, unit + 2}, range{unit + 1, 1}, range{unit + 2},
                              range{SIZE_MAX, 2}, range{2, SIZE_MAX - 1}}) {
    EXPECT_ERROR(cache.commit({{0, 1}, outside}), invalid_argument, std::to_string(unit + 1));
    EXPECT_ERROR(cache.decommit({{unit, 1}, outside}), invalid_argument, std::to_string(unit + 1));
  }
  settle();
  EXPECT_EQ(cache.committed_bytes(), page());
  EXPECT_NO_THROW(contents_of(s1, cache, {unit, 1}));
}

TEST_P(paging, a_transfer_of_bytes_that_are_not_committed_is_refused) {
  start(3);
  sparse_buffer cache = s1.allocate_sparse(4 * unit);
  buffer plain = filled(s1, kib, 1);
  cache.commit({{0, 2 * kib}, {unit, kib}}).get();
  cache.decommit({{0, kib}});
  for (const range absent : {range{0, kib}, range{kib + 1, kib}, range{unit - 1, kib}}) {
    EXPECT_ERROR(s1.fill(write(cache, absent), 1), invalid_argument, "commit");
    EXPECT_ERROR(s1.upload(write(cache, absent), bytes(kib)), invalid_argument, "commit");
    EXPECT_ERROR(s1.download(read(cache, absent)), invalid_argument, "commit");
    EXPECT_ERROR(s1.copy(write(cache, absent), read(plain)), invalid_argument, "commit");
    EXPECT_ERROR(s1.copy(write(plain), read(cache, absent)), invalid_argument, "commit");
  }
  s1.copy(write(cache, {unit}), read(plain)); // It touches only as much as its source has.
  EXPECT_EQ(contents_of(s1, cache, {unit, kib}), bytes(kib, 1));
}

TEST_P(paging, a_page_goes_back_with_its_last_committed_byte) {
  start(1);
  sparse_buffer cache = s1.allocate_sparse(unit);
  cache.commit({{0, 100}}).get();
  s1.fill(write(cache, {0, 100}), 7);
  cache.decommit({{0, 99}, {200, 5}});
  settle();
  EXPECT_EQ(cache.committed_bytes(), page());
  EXPECT_EQ(contents_of(s1, cache, {99, 1}), bytes{7});
  cache.decommit({{99, 1}});
  settle();
  EXPECT_EQ(cache.committed_bytes() + dev.stats().live_bytes, 0U);
  EXPECT_TRUE(s1.try_allocate(unit));
}

TEST_P(paging, a_page_stays_until_the_use_queued_before_its_decommit_has_finished) {
  start(1);
  sparse_buffer cache = s1.allocate_sparse(4 * unit);
  cache.commit({{unit, unit}}).get();
  const hold held{s2};
  s2.fill(use(cache, {unit, unit}), 7);
  future<bytes> seen = s2.download(use<std::uint8_t>(cache, {unit, unit}));
  cache.decommit({{unit, unit}});
  future<buffer> successor = s1.async_allocate(unit);
  flush();
  EXPECT_EQ(cache.committed_bytes(), unit);
  EXPECT_FALSE(successor.ready());
  held.release();
  EXPECT_TRUE(successor.get());
  EXPECT_EQ(seen.get(), bytes(unit, 7));
  EXPECT_EQ(cache.committed_bytes(), 0U);
}

TEST_P(paging, a_range_that_is_committed_again_outlasts_its_pending_decommit) {
  start(2);
  sparse_buffer cache = s1.allocate_sparse(unit);
  cache.commit({{0, unit}}).get();
  const busy user{s2, use(cache)};
  cache.decommit({{0, unit}});
  future<void> again = cache.commit({{0, unit}});
  flush();
  user.release();
  again.get();
  s1.upload(cache, pattern(1));
  settle();
  EXPECT_EQ(cache.committed_bytes(), unit);
  EXPECT_TRUE(has_pattern(cache, 1));
}

TEST_P(paging, a_commit_that_fails_or_is_withdrawn_leaves_nothing) {
  start(2);
  const sparse_buffer cache = s1.allocate_sparse(8 * unit);
  buffer in_the_way = s1.allocate(unit);
  const std::vector<range> parts{{0, unit}, {4 * unit, unit}};
  EXPECT_ERROR(cache.commit({{0, unit}, {4 * unit, unit + 1}}).get(), out_of_memory, "");
  EXPECT_ERROR(cache.commit(parts, {.timeout = 0s}).get(), timed_out, "");
  EXPECT_ERROR(cache.commit(parts, {.timeout = 1ms}).get(), timed_out, "");
  EXPECT_TRUE(cache.commit(parts).cancel());
  (void)cache.commit(parts);
  flush();
  in_the_way = {};
  EXPECT_TRUE(s1.async_allocate(2 * unit).get());
  EXPECT_EQ(cache.committed_bytes(), 0U);
  EXPECT_ERROR(contents_of(s1, cache, {0, 1}), invalid_argument, "commit");
}

TEST_P(paging, commits_wait_in_line_with_other_requests) {
  start(1);
  const sparse_buffer cache = s1.allocate_sparse(8 * unit);
  buffer in_the_way = s1.allocate(unit);
  future<void> first = cache.commit({{0, unit}});
  flush();
  future<buffer> second = s2.async_allocate(unit);
  flush();
  future<void> urgent = cache.commit({{unit, unit}}, {.priority = 1});
  flush();
  EXPECT_EQ(dev.stats().waiters, 3U);

  in_the_way = {};
  urgent.get();
  EXPECT_FALSE(first.ready() || second.ready());
  cache.decommit({{unit, unit}});
  first.get();
  EXPECT_FALSE(second.ready());
  cache.decommit({{0, unit}});
  EXPECT_TRUE(second.get());
}

TEST_P(paging, a_commit_evicts_a_region_and_is_never_evicted_itself) {
  start(1);
  const model weights = changed("model", 1);
  sparse_buffer cache = s1.allocate_sparse(unit);
  cache.commit({{0, unit}}).get();
  s1.upload(cache, pattern(2));
  EXPECT_ERROR(weights.all.restore({.timeout = 1ms}).get(), timed_out, "");
  EXPECT_TRUE(has_pattern(cache, 2));
  cache = {};
  EXPECT_TRUE(has_pattern(weights.data, 1));
}

TEST_P(paging, each_commit_of_six_tenants_across_all_layers_is_whole_or_absent) {
  constexpr std::size_t layers = 4;
  constexpr std::size_t layer_bytes = 64 * unit;
  start(18);
  std::atomic<std::size_t> granted = 0;
  std::latch all_refused{6};
  const auto grow = [&](std::uint8_t tenant) {
    sparse_buffer cache =
        s1.allocate_sparse(layers * layer_bytes, dev.make_budget("tenant", 18 * unit));
    const stream own = dev.make_stream();
    std::size_t steps = 0;
    std::vector<range> parts(layers);
    for (;; ++steps) {
      for (std::size_t layer = 0; layer < layers; ++layer)
        parts[layer] = {layer * layer_bytes + steps * unit, unit};
      const future<void> done = cache.commit(parts, {.timeout = 0s});
      done.wait();
      if (done.error() != nullptr)
        break;
      for (const range& part : parts)
        own.fill(write(cache, part), tenant);
    }
    granted += steps;
    all_refused.arrive_and_wait();
    EXPECT_EQ(cache.committed_bytes(), steps * layers * unit);
    for (const range& part : parts) {
      EXPECT_ERROR(contents_of(own, cache, {part.offset, 1}), invalid_argument, "commit");
      EXPECT_EQ(contents_of(own, cache, {part.offset - steps * unit, steps * unit}),
                bytes(steps * unit, tenant));
    }
  };
  std::vector<std::jthread> tenants;
  for (std::uint8_t tenant = 1; tenant <= 6; ++tenant)
    tenants.emplace_back(grow, tenant);
  tenants.clear();
  EXPECT_EQ(granted, 18 / layers);
}

TEST_P(gpu_paging, a_graph_replays_on_pages_that_were_committed_after_its_capture) {
  start(2);
  const model weights = changed("model", 1);
  sparse_buffer cache = s1.allocate_sparse(4 * unit);
  cache.commit({{unit, unit}}).get();
  const graph step = s1.capture({}, copy_bytes, read(weights.data), use(cache, {unit, unit})).get();
  cache.decommit({{unit, unit}});
  s1.async_allocate(2 * unit).get();
  cache.commit({{unit, unit}}).get();
  s2.launch(step);
  EXPECT_EQ(contents_of(s1, cache, {unit, unit}), pattern(1));
}

} // namespace
} // namespace troupe::testing
