#include "actors/device/summary_tree.hpp"

#include "tests/support/expect.hpp"

#include <functional>
#include <map>

namespace troupe::detail {
namespace {

TEST(summary_tree_test, it_sums_as_a_walk_through_a_map_would) {
  std::mt19937_64 random = testing::seeded_random();
  summary_tree<std::uint64_t, std::uint64_t, std::plus<>> tree;
  std::map<std::uint64_t, std::uint64_t> plain;
  for (int step = 0; step < 5000; ++step) {
    const auto [entry, is_new] = plain.emplace(random() % 200, random() % 1000);
    if (is_new) {
      tree.insert(entry->first, entry->second);
    } else {
      tree.erase(entry->first);
      plain.erase(entry);
    }
    const std::uint64_t bound = random() % 201;
    std::uint64_t sum = 0;
    for (const auto& [key, value] : plain)
      sum += key < bound ? value : 0;
    ASSERT_EQ(tree.combine_below(bound), sum);
    ASSERT_EQ(tree.empty(), plain.empty());
  }
}

} // namespace
} // namespace troupe::detail
