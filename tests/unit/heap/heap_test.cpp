// A heap and the address space that it grows in.

#include "actors/device/address_space.hpp"
#include "tests/support/expect.hpp"

#include <map>

namespace troupe::detail {
namespace {

using testing::kib;

constexpr std::size_t page = 64 * kib;

class heap_test : public ::testing::Test {
protected:
  /// Maps whatever the request needs, page by page, as the device actor would.
  block& allocate(std::size_t bytes) {
    if (block* cached = paged.allocate_any_fit(bytes))
      return *cached;
    if (plan(bytes).needs_new_region())
      space.add_range(next_region(256 * page), layout.size_class_of(bytes), paged);
    const auto chosen = plan(bytes);
    for (const extent pages : chosen.missing) {
      for (std::byte* at = pages.begin; at != pages.end; at += page)
        space.add_mapping({at, at + page}, chosen.base);
      paged.add(
          {pages, chosen.base, layout.size_class_of(bytes), !space.open_end_at(pages.end).empty()});
    }
    mapped += chosen.missing_bytes;
    return *paged.allocate_any_fit(bytes);
  }

  growth_plan plan(std::size_t bytes) const {
    return space.plan(paged, bytes, SIZE_MAX, address_space::open_ends::own);
  }

  void free_after(block& used, std::uint64_t command) {
    used.ready_after = command;
    paged.free(used);
  }

  std::size_t evict(std::size_t wanted = SIZE_MAX, extent keep = {}) {
    const std::size_t before = mapped;
    const auto whole_pages = [this](extent idle, std::size_t bytes, const block&) {
      return space.whole_mappings(idle, bytes, 0);
    };
    for (const idle_range& each :
         paged.take_idle({.wanted_bytes = wanted, .spared = keep}, whole_pages)) {
      for (std::byte* at = each.memory.begin; at != each.memory.end; at += page)
        space.remove_mapping({at, at + page});
      mapped -= each.memory.size();
    }
    return before - mapped;
  }

  static void move(heap& from, heap& to, const idle_search& search) {
    for (const idle_range& each : from.take_idle(search))
      to.add(each);
  }

  /// Addresses only: a heap never touches its memory.
  extent next_region(std::size_t bytes) {
    next_address += 2 * bytes;
    return {std::bit_cast<std::byte*>(next_address - bytes),
            std::bit_cast<std::byte*>(next_address)};
  }

  progress finished;
  heap_layout layout{page, true};
  heap paged{layout, nullptr, &finished};
  address_space space{layout};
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
  EXPECT_EQ(paged.take_idle({.least_bytes = 3 * page}).size(), 0U);
  EXPECT_EQ(evict(), 3 * page);
  finished.advance(3);
  EXPECT_EQ(paged.busy_bytes(), 0U);
  EXPECT_EQ(evict(), 2 * page);
  EXPECT_EQ(space.take_empty_ranges().size(), 1U);
}

TEST_F(heap_test, growth_goes_where_it_needs_the_fewest_pages) {
  block& hole = allocate(4 * page);
  const std::byte* start = hole.memory.begin;
  allocate(page);
  paged.free(hole);
  EXPECT_EQ(evict(page), page);
  const auto chosen = plan(4 * page);
  EXPECT_EQ(chosen.place.begin, start);
  EXPECT_EQ(chosen.missing_bytes, page);
  EXPECT_EQ(evict(SIZE_MAX, chosen.place), 0U);
}

TEST_F(heap_test, growth_also_goes_downwards) {
  const std::array blocks{&allocate(4 * page), &allocate(2 * page), &allocate(page)};
  const std::byte* end = blocks[1]->memory.end;
  paged.free(*blocks[0]);
  EXPECT_EQ(evict(), 4 * page);
  paged.free(*blocks[1]);
  EXPECT_EQ(plan(3 * page).place.end, end);
  EXPECT_EQ(plan(3 * page).missing_bytes, page);
}

TEST_F(heap_test, of_equal_holes_the_lowest_is_taken) {
  const std::array blocks{&allocate(page), &allocate(page), &allocate(page), &allocate(page)};
  paged.free(*blocks[0]);
  paged.free(*blocks[2]);
  allocate(page);
  paged.free(*blocks[3]);
  allocate(2 * page);
  EXPECT_EQ(mapped, 4 * page);
}

TEST_F(heap_test, ranges_that_another_heap_gives_up_merge_and_keep_their_tenants) {
  const std::array blocks{&allocate(page), &allocate(page), &allocate(page)};
  heap other{layout, nullptr, &finished};
  blocks[1]->tenants.set(7);
  const extent written = blocks[1]->memory;
  for (const unsigned index : {0U, 2U, 1U}) {
    EXPECT_FALSE(other.has_fit(2 * page));
    paged.free(*blocks[index]);
    move(paged, other, {});
  }
  EXPECT_NE(other.allocate(3 * page), nullptr);
  EXPECT_EQ(other.tenants().foreign_to(8, {written.begin - page, written.end}).size(), page);
  EXPECT_EQ(paged.held_bytes(), 0U);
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

TEST_F(heap_test, segments_that_touch_stay_apart_and_serve_only_like_sizes) {
  const heap_layout by_segments{page, false};
  heap segments{by_segments, nullptr, &finished};
  const extent both = next_region(200 * page);
  for (std::byte* begin : {both.begin, both.begin + 100 * page})
    segments.add({{begin, begin + 100 * page}, begin, by_segments.size_class_of(100 * page)});
  EXPECT_EQ(segments.allocate_any_fit(page), nullptr);
  EXPECT_EQ(segments.allocate_in_any_class(101 * page), nullptr);
  EXPECT_NE(segments.allocate_in_any_class(page), nullptr);
}

TEST_F(heap_test, the_largest_sizes_have_bins) {
  heap huge{layout, nullptr, &finished};
  EXPECT_EQ(huge.allocate_any_fit(free_bins::max_bytes), nullptr);
  const extent all = next_region(free_bins::max_bytes);
  huge.add({all, all.begin, 1});
  move(huge, paged, {.largest_first = true});
  EXPECT_NE(paged.allocate(free_bins::max_bytes), nullptr);
}

TEST_F(heap_test, random_use_never_overlaps_blocks_or_loses_a_page) {
  std::mt19937_64 random = testing::seeded_random();
  std::map<std::byte*, block*> live;
  std::size_t live_bytes = 0;
  std::uint64_t command = 0;
  heap other{layout, nullptr, &finished};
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
    if (random() % 20 == 0)
      move(paged, other, {.most_looks = 1 + random() % 4, .largest_first = random() % 2 == 0});
    if (random() % 40 == 0)
      move(other, paged, {.wanted_bytes = random() % (100 * page)});
    ASSERT_EQ(paged.used_bytes(), live_bytes);
    ASSERT_EQ(mapped, paged.held_bytes() + other.held_bytes());
    ASSERT_TRUE(paged.is_consistent() && other.is_consistent());
  }

  for (const auto& [address, used] : live)
    free_after(*used, 0);
  finished.advance(command);
  move(other, paged, {});
  evict();
  EXPECT_EQ(mapped, 0U);
}

} // namespace
} // namespace troupe::detail
