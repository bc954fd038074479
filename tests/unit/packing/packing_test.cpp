#include "tests/support/expect.hpp"
#include "troupe/packing.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <random>
#include <stop_token>
#include <vector>

namespace troupe::testing::packing {
namespace {

using ::testing::ElementsAre;
using items = std::vector<packing_item>;
using offsets = std::vector<std::optional<std::size_t>>;

constexpr std::size_t all_bytes = std::numeric_limits<std::size_t>::max();

/// A search that does not end of its own accord hangs the test.
constexpr packing_options unhurried{.time_limit = std::chrono::nanoseconds::max()};

bool collide(const packing_item& a, std::size_t at_a, const packing_item& b, std::size_t at_b) {
  return std::max(a.lower, b.lower) < std::min(a.upper, b.upper) &&
         std::max(at_a, at_b) < std::min(at_a + a.bytes, at_b + b.bytes);
}

/// Packs, and checks the result pair by pair.
offsets checked_pack(const items& given, std::size_t capacity,
                     const packing_options& options = unhurried) {
  offsets placed = pack(given, capacity, options);
  EXPECT_EQ(placed.size(), given.size());
  std::size_t collisions = 0;
  for (std::size_t a = 0; a < placed.size(); ++a) {
    if (!placed[a])
      continue;
    EXPECT_EQ(*placed[a] % options.alignment, 0U) << "item " << a;
    EXPECT_TRUE(given[a].bytes <= capacity && *placed[a] <= capacity - given[a].bytes)
        << "item " << a << " ends past the capacity";
    for (std::size_t b = 0; b < a; ++b)
      collisions += placed[b] && collide(given[a], *placed[a], given[b], *placed[b]) ? 1U : 0U;
  }
  EXPECT_EQ(collisions, 0U);
  return placed;
}

std::size_t count_left_out(const offsets& placed) {
  return static_cast<std::size_t>(std::ranges::count(placed, std::optional<std::size_t>{}));
}

std::size_t worth_lost(const items& given, const offsets& placed) {
  std::size_t lost = 0;
  for (std::size_t index = 0; index < given.size(); ++index)
    lost += placed[index] ? 0 : given[index].bytes * given[index].accesses;
  return lost;
}

/// Tries every offset, and none, for each item after those in `placed`. Returns at most `bound`.
std::size_t least_loss(const items& given, std::size_t capacity, std::size_t alignment,
                       offsets& placed, std::size_t bound = all_bytes) {
  if (placed.size() == given.size() || bound == 0)
    return 0;
  const std::size_t next = placed.size();
  const packing_item& item = given[next];
  placed.emplace_back();
  for (std::size_t offset = 0; offset + item.bytes <= capacity; offset += alignment) {
    bool free = true;
    for (std::size_t other = 0; other < next; ++other)
      free = free && !(placed[other] && collide(item, offset, given[other], *placed[other]));
    placed[next] = offset;
    if (free)
      bound = least_loss(given, capacity, alignment, placed, bound);
  }
  placed[next].reset();
  if (const std::size_t worth = item.bytes * item.accesses; worth < bound)
    bound = worth + least_loss(given, capacity, alignment, placed, bound - worth);
  placed.pop_back();
  return bound;
}

struct shape {
  std::size_t count, starts, longest, largest;
};

items random_items(std::mt19937_64& random, shape most) {
  items made(most.count);
  for (packing_item& each : made) {
    each.lower = static_cast<std::int64_t>(random() % most.starts);
    each.upper = each.lower + 1 + static_cast<std::int64_t>(random() % most.longest);
    each.bytes = 1 + random() % most.largest;
    each.accesses = 1 + static_cast<std::uint32_t>(random() % 4);
  }
  return made;
}

/// Items that fill the capacity at all times: whenever a run of them ends, others divide its bytes.
items tiling(std::mt19937_64& random, std::size_t capacity, std::int64_t duration) {
  items made;
  items live{{0, duration, capacity}}; // By offset.
  for (std::int64_t now = 1; now < duration; ++now) {
    auto at = live.begin() + static_cast<std::ptrdiff_t>(random() % live.size());
    std::size_t freed = 0;
    for (std::size_t ending = 1 + random() % 2; ending > 0 && at != live.end(); --ending) {
      freed += at->bytes;
      made.emplace_back(*at).upper = now;
      at = live.erase(at);
    }
    const std::size_t cut = random() % freed;
    at = live.insert(at, {now, duration, freed - cut});
    if (cut > 0)
      live.insert(at, {now, duration, cut});
  }
  made.insert(made.end(), live.begin(), live.end());
  std::ranges::shuffle(made, random);
  return made;
}

TEST(pack, shares_bytes_between_lifetimes_that_only_touch) {
  EXPECT_THAT(checked_pack({{0, 2, 8}, {2, 4, 8}, {4, 5, 8}}, 8), ElementsAre(0, 0, 0));
}

TEST(pack, favours_bytes_times_accesses) {
  EXPECT_THAT(checked_pack({{0, 2, 8, 1}, {1, 3, 3, 3}}, 8), ElementsAre(std::nullopt, 0));
  EXPECT_THAT(checked_pack({{0, 2, 8, 1}, {1, 3, 3, 2}}, 8), ElementsAre(0, std::nullopt));
  // The densest item would keep out two that are worth more together.
  EXPECT_EQ(checked_pack({{0, 1, 6, 5}, {0, 1, 5, 4}, {0, 1, 5, 4}}, 10)[0], std::nullopt);
}

TEST(pack, places_what_is_never_accessed_only_where_there_is_room) {
  EXPECT_EQ(count_left_out(checked_pack({{0, 2, 4, 0}, {1, 3, 4, 0}}, 8)), 0U);
  EXPECT_THAT(checked_pack({{0, 2, 8, 0}, {1, 3, 1, 1}}, 8), ElementsAre(std::nullopt, 0));
}

TEST(pack, gives_items_that_take_no_room_the_offset_zero) {
  EXPECT_THAT(checked_pack({}, 8), ElementsAre());
  EXPECT_THAT(checked_pack({{0, 4, 8}, {0, 4, 0}, {2, 2, 8}, {2, 2, 9}}, 8),
              ElementsAre(0, 0, 0, std::nullopt));
  EXPECT_THAT(checked_pack({{0, 1, 0}, {0, 1, 1}}, 0), ElementsAre(0, std::nullopt));
}

TEST(pack, needs_no_padding_after_the_highest_item) {
  packing_options options = unhurried;
  options.alignment = 8;
  EXPECT_THAT(checked_pack({{0, 1, 3}, {0, 1, 5}}, 11, options), ElementsAre(8, 0));
  EXPECT_THAT(checked_pack({{0, 1, 3}, {0, 1, 5}}, 10, options), ElementsAre(std::nullopt, 0));
}

TEST(pack, takes_the_extremes_of_time_and_size) {
  constexpr auto first = std::numeric_limits<std::int64_t>::min();
  constexpr auto last = std::numeric_limits<std::int64_t>::max();
  constexpr auto often = std::numeric_limits<std::uint32_t>::max();
  EXPECT_THAT(checked_pack({{first, last, all_bytes, often}, {last - 1, last, 1}}, all_bytes),
              ElementsAre(0, std::nullopt));
  EXPECT_EQ(count_left_out(checked_pack({{first, 1, all_bytes - 1}, {0, last, 1}}, all_bytes)), 0U);

  std::mt19937_64 random = seeded_random();
  for (const std::size_t alignment : {std::size_t{1}, std::size_t{4096}, all_bytes / 2 + 1}) {
    const items huge = random_items(random, {12, 8, 4, all_bytes / 2});
    packing_options options = unhurried;
    options.alignment = alignment;
    EXPECT_LT(count_left_out(checked_pack(huge, all_bytes, options)), huge.size());
  }
}

TEST(pack, names_a_bad_argument) {
  EXPECT_ERROR(pack(items{{0, 1, 1}, {3, 2, 1}}, 8), invalid_argument, "item 1 ends before");
  EXPECT_ERROR(pack({}, 8, {.alignment = 0}), invalid_argument, "alignment 0 is not a power");
  EXPECT_ERROR(pack({}, 8, {.alignment = 24}), invalid_argument, "alignment 24 is not a power");
}

/// Where all fit the search is complete. Elsewhere it is a heuristic, and may miss now and then.
TEST(pack, agrees_with_brute_force_on_small_cases) {
  std::mt19937_64 random = seeded_random();
  int misses = 0;
  for (int turn = 0; turn < 100; ++turn) {
    const items given = random_items(random, {6, 6, 3, 5});
    const std::size_t capacity = 5 + random() % 6;
    packing_options options = unhurried;
    options.alignment = 1 + random() % 2;
    offsets none;
    const std::size_t least = least_loss(given, capacity, options.alignment, none);
    const std::size_t lost = worth_lost(given, checked_pack(given, capacity, options));
    ASSERT_GE(lost, least) << "turn " << turn;
    ASSERT_EQ(lost == 0, least == 0) << "turn " << turn;
    misses += lost > least ? 1 : 0;
  }
  EXPECT_LE(misses, 3);
}

TEST(pack, finds_a_layout_that_wastes_no_byte) {
  std::mt19937_64 random = seeded_random();
  for (int turn = 0; turn < 50; ++turn)
    EXPECT_EQ(count_left_out(checked_pack(tiling(random, 1000, 14), 1000)), 0U) << "turn " << turn;
}

/// The room that the items need if each, from the largest down, takes the lowest free offset.
std::size_t height_of_largest_first(items given) {
  std::ranges::stable_sort(given, {}, &packing_item::lower);
  std::ranges::stable_sort(given, std::greater{}, &packing_item::bytes);
  std::multimap<std::size_t, packing_item> placed;
  std::size_t height = 0;
  for (const packing_item& next : given) {
    std::size_t offset = 0;
    for (const auto& [at, other] : placed)
      if (collide(next, offset, other, at))
        offset = at + other.bytes;
    placed.emplace(offset, next);
    height = std::max(height, offset + next.bytes);
  }
  return height;
}

TEST(pack, needs_no_more_room_than_largest_first) {
  std::mt19937_64 random = seeded_random();
  items given = random_items(random, {1500, 200, 200, 1000});
  for (packing_item& each : given)
    each.bytes = std::bit_ceil(each.bytes); // Such sizes leave largest first hardly a gap.
  const packing_options ample{.time_limit = std::chrono::seconds{20}};
  EXPECT_EQ(count_left_out(checked_pack(given, height_of_largest_first(given), ample)), 0U);
}

TEST(pack, ends_when_items_cannot_fit_although_their_sizes_would) {
  // No more than 4 bytes are ever live. The pairs of 2 hold the long items of 1 to a half each.
  const items given{{0, 1, 2}, {0, 2, 2}, {1, 3, 1}, {1, 4, 1},
                    {2, 4, 1}, {2, 3, 1}, {3, 5, 2}, {4, 5, 2}};
  offsets none;
  ASSERT_EQ(least_loss(given, 4, 1, none), 1U);
  EXPECT_EQ(worth_lost(given, checked_pack(given, 4)), 1U);
}

TEST(pack, ends_when_it_stalls_and_gives_the_same_layout_each_time) {
  std::mt19937_64 random = seeded_random();
  const items given = random_items(random, {20, 10, 8, 100});
  const offsets placed = checked_pack(given, 100);
  EXPECT_GT(count_left_out(placed), 1U);
  EXPECT_EQ(checked_pack(given, 100), placed);
}

TEST(pack, returns_a_first_layout_when_stopped_or_out_of_time) {
  std::mt19937_64 random = seeded_random();
  const items given = random_items(random, {2000, 500, 60, 1000});
  std::stop_source source;
  source.request_stop();
  const std::stop_token stop = source.get_token();
  packing_options stopped = unhurried;
  stopped.stop = &stop;

  const offsets placed = checked_pack(given, 20'000, stopped);
  EXPECT_LT(count_left_out(placed), given.size());
  EXPECT_EQ(pack(given, 20'000, {.time_limit = {}}), placed);
  EXPECT_EQ(pack(given, 20'000, {.time_limit = std::chrono::seconds{-1}}), placed);
}

TEST(pack, is_sound_and_no_worse_wherever_the_time_limit_cuts_it_off) {
  std::mt19937_64 random = seeded_random();
  for (const shape most : {shape{150, 100, 30, 1000}, {1500, 1000, 30, 1000}, {1200, 1, 1, 20}}) {
    const items given = random_items(random, most);
    const std::size_t at_first = worth_lost(given, pack(given, 6001, {16, {}}));
    for (const int limit : {1, 10, 100}) {
      const offsets placed = checked_pack(given, 6001, {16, std::chrono::milliseconds{limit}});
      EXPECT_LE(worth_lost(given, placed), at_first);
    }
  }
}

} // namespace
} // namespace troupe::testing::packing
