#include "actors/heap/heap.hpp"

#include "tests/support/expect.hpp"

#include <map>

namespace troupe::detail {
namespace {

using testing::kib;

constexpr std::size_t page = 64 * kib;

class heap_test : public ::testing::Test {
protected:
  /// Maps whatever the request needs, as the device actor would.
  block& allocate(std::size_t bytes) {
    if (block* cached = paged.allocate_any_fit(bytes))
      return *cached;
    if (!paged.plan_growth(bytes))
      paged.add_region(next_region(256 * page), bytes);
    const auto plan = paged.plan_growth(bytes);
    for (const extent pages : plan->missing)
      paged.add_pages(pages);
    mapped += plan->missing_bytes;
    return *paged.allocate_any_fit(bytes);
  }

  void free_after(block& used, std::uint64_t command) {
    used.ready_after = command;
    paged.free(used);
  }

  std::size_t evict(std::size_t wanted = SIZE_MAX, extent keep = {}) {
    const std::size_t before = mapped;
    for (const extent pages : paged.evict(wanted, {keep}))
      mapped -= pages.size();
    return before - mapped;
  }

  /// Addresses only: a heap never touches its memory.
  extent next_region(std::size_t bytes) {
    next_address += 2 * bytes;
    return {std::bit_cast<std::byte*>(next_address - bytes),
            std::bit_cast<std::byte*>(next_address)};
  }

  progress finished;
  heap paged{{page, true}, nullptr, &finished};
  std::size_t mapped = 0;
  std::uintptr_t next_address = 4096; // Regions need not start on a page.
};

TEST_F(heap_test, neighbours_merge_in_any_order) {
  std::array order{0U, 1U, 2U};
  do {
    const std::array blocks{&allocate(page), &allocate(page), &allocate(page)};
    const std::byte* start = blocks[0]->memory.begin;
    for (const unsigned index : order)
      paged.free(*blocks[index]);
    block* whole = paged.allocate(3 * page);
    ASSERT_NE(whole, nullptr);
    EXPECT_EQ(whole->memory.begin, start);
    paged.free(*whole);
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(heap_test, merging_keeps_the_later_mark_for_the_bytes_that_had_one) {
  const std::array blocks{&allocate(page), &allocate(page), &allocate(page)};
  free_after(*blocks[1], 7);
  free_after(*blocks[2], 5);
  free_after(*blocks[0], 0);
  EXPECT_EQ(allocate(page).ready_after, 0U);
  EXPECT_EQ(allocate(2 * page).ready_after, 7U);
}

TEST_F(heap_test, pages_leave_only_when_their_commands_have_finished) {
  const std::array blocks{&allocate(page), &allocate(page + kib), &allocate(3 * page - kib)};
  free_after(*blocks[1], 3);
  free_after(*blocks[0], 0);
  free_after(*blocks[2], 0);
  EXPECT_GT(paged.busy_bytes(), 0U);
  EXPECT_EQ(paged.allocate_idle(3 * page), nullptr);
  EXPECT_EQ(evict(), 3 * page);
  finished.advance(3);
  EXPECT_EQ(paged.busy_bytes(), 0U);
  EXPECT_EQ(evict(), 2 * page);
  EXPECT_EQ(paged.take_empty_ranges().size(), 1U);
}

TEST_F(heap_test, growth_goes_where_it_needs_the_fewest_pages) {
  block& hole = allocate(4 * page);
  const std::byte* start = hole.memory.begin;
  allocate(page);
  paged.free(hole);
  EXPECT_EQ(evict(page), page);
  const auto plan = paged.plan_growth(4 * page);
  EXPECT_EQ(plan->place.begin, start);
  EXPECT_EQ(plan->missing_bytes, page);
  EXPECT_EQ(evict(SIZE_MAX, plan->place), 0U);
}

TEST_F(heap_test, the_growing_end_goes_last_even_if_it_fits_better) {
  block& hole = allocate(8 * page);
  allocate(page);
  block& end = allocate(2 * page);
  const std::array starts{hole.memory.begin, end.memory.begin};
  paged.free(hole);
  paged.free(end);
  EXPECT_EQ(allocate(2 * page).memory.begin, starts[0]);
  allocate(6 * page);
  EXPECT_EQ(allocate(2 * page).memory.begin, starts[1]);
  EXPECT_EQ(mapped, 11 * page);
}

TEST_F(heap_test, a_segment_leaves_only_whole_and_serves_only_like_sizes) {
  heap segments{{page, false}, nullptr, &finished};
  segments.add_region(next_region(100 * page), 100 * page);
  EXPECT_EQ(segments.allocate_any_fit(page), nullptr);
  block* part = segments.allocate(10 * page);
  ASSERT_NE(part, nullptr);
  EXPECT_TRUE(segments.evict(SIZE_MAX).empty());
  segments.free(*part);
  EXPECT_EQ(segments.evict(1).at(0).size(), 100 * page);
}

TEST_F(heap_test, segments_that_could_serve_a_request_can_be_spared) {
  heap segments{{page, false}, nullptr, &finished};
  for (const std::size_t bytes : {page, 2 * page})
    segments.add_region(next_region(bytes), bytes);
  EXPECT_EQ(segments.evict(SIZE_MAX, {.segments_from = 2 * page}).size(), 1U);
  EXPECT_NE(segments.allocate_idle(2 * page), nullptr);
}

TEST_F(heap_test, the_largest_sizes_have_bins) {
  heap huge{{page, false}, nullptr, &finished};
  EXPECT_EQ(huge.allocate_any_fit(free_bins::max_bytes), nullptr);
  huge.add_region(next_region(free_bins::max_bytes), free_bins::max_bytes);
  EXPECT_NE(huge.allocate(free_bins::max_bytes), nullptr);
}

TEST_F(heap_test, random_use_never_overlaps_blocks_or_loses_a_page) {
  std::mt19937_64 random = testing::seeded_random();
  std::map<std::byte*, block*> live;
  std::size_t live_bytes = 0;
  std::uint64_t command = 0;
  for (int step = 0; step < 20000; ++step) {
    if (live.size() < 20 + random() % 40) {
      const std::size_t bytes = granule * (1 + random() % (std::size_t{1} << random() % 13));
      block& made = allocate(bytes);
      ASSERT_EQ(made.memory.size(), bytes);
      const auto [at, is_new] = live.emplace(made.memory.begin, &made);
      ASSERT_TRUE(is_new);
      ASSERT_TRUE(at == live.begin() || std::prev(at)->second->memory.end <= made.memory.begin);
      ASSERT_TRUE(std::next(at) == live.end() || made.memory.end <= std::next(at)->first);
      live_bytes += bytes;
    } else {
      block& doomed =
          *live.extract(std::next(live.begin(), static_cast<long>(random() % live.size())))
               .mapped();
      live_bytes -= doomed.memory.size();
      free_after(doomed, random() % 2 == 0 ? ++command : 0);
    }
    if (random() % 10 == 0)
      finished.advance(command);
    if (random() % 20 == 0)
      evict(random() % (20 * page));
    ASSERT_EQ(paged.used_bytes(), live_bytes);
    ASSERT_GE(mapped, live_bytes);
    ASSERT_TRUE(paged.is_consistent());
  }

  for (const auto& [address, used] : live)
    free_after(*used, 0);
  finished.advance(command);
  evict();
  EXPECT_EQ(mapped, 0U);
}

} // namespace
} // namespace troupe::detail
