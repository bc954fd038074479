#include "base/interval_set.hpp"

#include "tests/support/expect.hpp"

#include <array>

namespace troupe::detail {
namespace {

TEST(interval_set, agrees_with_a_flag_for_each_offset) {
  std::mt19937_64 random = testing::seeded_random();
  std::array<bool, 64> has{};
  interval_set set;
  for (int round = 0; round < 5000; ++round) {
    const std::size_t begin = random() % has.size();
    const interval part{begin,
                        begin + 1 + random() % std::min<std::size_t>(12, has.size() - begin)};

    interval first{part.begin, part.begin};
    while (first.begin < part.end && !has.at(first.begin))
      first.end = ++first.begin;
    while (first.end < part.end && has.at(first.end))
      ++first.end;
    ASSERT_EQ(set.first_in(part).size(), first.size());
    ASSERT_TRUE(first.empty() || set.first_in(part).begin == first.begin);
    ASSERT_EQ(set.covers(part), first.size() == part.size());

    std::size_t longest = 0;
    for (std::size_t run = 0; const bool each : has)
      longest = std::max(longest, run = each ? run + 1 : 0);
    ASSERT_EQ(set.longest().size(), longest);

    const bool adds = random() % 2 == 0;
    adds ? set.add(part) : set.remove(part);
    for (std::size_t at = part.begin; at < part.end; ++at)
      has.at(at) = adds;
  }
}

} // namespace
} // namespace troupe::detail
