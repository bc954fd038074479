#include "tools/replay/history.hpp"
#include "tools/replay/search.hpp"

#include <gmock/gmock.h>

#include <set>

namespace replay {
namespace {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = kib * kib;

finding search(std::size_t floor_bytes, std::size_t ceiling_bytes, std::size_t spare_trials,
               const std::function<bool(std::size_t)>& fits) {
  std::set<std::size_t> tried;
  const finding found =
      find_limit(floor_bytes, ceiling_bytes, spare_trials, [&](std::size_t bytes) {
        EXPECT_TRUE(tried.insert(bytes).second) << bytes;
        EXPECT_GE(bytes, floor_bytes);
        EXPECT_LE(bytes, ceiling_bytes);
        return fits(bytes);
      });
  EXPECT_EQ(found.trials, tried.size());
  return found;
}

TEST(find_limit, finds_a_lone_fit_beneath_the_edge) {
  for (std::size_t lone = 102 * mib; lone < 200 * mib; lone += 2 * mib) {
    const finding found = search(100 * mib + 1, 999 * mib, 256, [&](std::size_t bytes) {
      return bytes == lone || bytes >= 200 * mib;
    });
    EXPECT_EQ(found.limit_bytes, lone);
    EXPECT_TRUE(found.exhaustive);
  }
}

TEST(find_limit, says_when_it_ran_out_of_trials) {
  const finding found =
      search(0, std::size_t{1} << 46, 8, [](std::size_t bytes) { return bytes > 80'000 * mib; });
  EXPECT_EQ(found.limit_bytes, 80'002 * mib);
  EXPECT_FALSE(found.exhaustive);
  EXPECT_LE(found.trials, 40U);
}

TEST(find_limit, keeps_between_the_floor_and_the_ceiling) {
  const auto always = [](std::size_t) { return true; };
  EXPECT_EQ(search(0, mib, 8, always).limit_bytes, 64 * kib);
  EXPECT_EQ(search(64 * kib + 1, mib, 8, always).limit_bytes, 128 * kib);
  EXPECT_EQ(search(2 * mib, 9 * mib, 8, always).limit_bytes, 2 * mib);
  EXPECT_EQ(search(2 * mib + 1, 9 * mib, 8, always).limit_bytes, 4 * mib);
  EXPECT_EQ(search(8 * mib + 1, 9 * mib, 8, always).limit_bytes, 9 * mib);
  EXPECT_EQ(search(SIZE_MAX, 9 * mib, 8, always).trials, 0U);
  EXPECT_EQ(search(mib, 9 * mib, 8, [](std::size_t) { return false; }).limit_bytes, 9 * mib);
}

TEST(history, keeps_each_peak_in_its_place_in_bounded_space) {
  constexpr std::size_t events = 1'000'003;
  history past{events};
  for (std::size_t event = 0; event < events; ++event)
    past.add({.live = event == 500'001 ? 9U : 1U, .pending = event == events - 1 ? 7U : 0U});
  EXPECT_LE(past.steps().size(), history::most_steps);
  const std::size_t step = 500'001 / past.events_per_step();
  EXPECT_EQ(past.steps()[step].live, 9U);
  EXPECT_EQ(past.steps()[step + 1].live, 1U);
  EXPECT_EQ(past.steps().back().pending, 7U);
}

} // namespace
} // namespace replay
