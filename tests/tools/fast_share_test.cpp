// The baseline of troupe-fast-share, which would flatter troupe if it were wrong.

#include "benchmarks/fast_share/knapsack.hpp"
#include "tests/support/expect.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace fast_share {
namespace {

/// The most bytes that any grants make fast, by trying all.
std::uint64_t exhaustively(std::span<const history> blocks, std::size_t capacity) {
  if (blocks.empty())
    return 0;
  std::uint64_t best = exhaustively(blocks.subspan(1), capacity);
  for (std::size_t grant = 1; grant <= capacity && blocks[0].size() > 1; ++grant) {
    std::uint64_t fast = exhaustively(blocks.subspan(1), capacity - grant);
    for (const std::size_t bytes : blocks[0])
      fast += bytes <= grant ? bytes : 0;
    best = std::max(best, fast);
  }
  return best;
}

TEST(fast_share, the_knapsack_finds_the_best_grants) {
  auto random = troupe::testing::seeded_random();
  for (int round = 0; round < 200; ++round) {
    std::vector<history> blocks(4);
    for (history& block : blocks)
      std::generate_n(std::back_inserter(block), random() % 5, [&] { return 1 + random() % 12; });
    const std::size_t capacity = random() % 25;
    ASSERT_EQ(knapsack(blocks, blocks, capacity), exhaustively(blocks, capacity)) << round;
  }
}

TEST(fast_share, later_tensors_are_fast_if_they_fit_the_recorded_grant) {
  const std::vector<history> recorded{{4, 6}, {5, 5, 5}};
  const std::vector<history> served{{3, 4, 5}, {5, 6}};
  EXPECT_EQ(knapsack(recorded, served, 9), 3 + 4 + 5); // Under grants of 4 and 5.
}

TEST(fast_share, a_trace_falls_into_requests_without_its_weights) {
  replay::progress silent;
  const auto requests = requests_of(replay::load_trace(TRACES_DIRECTORY "/bert_serve.csv", silent));
  EXPECT_EQ(requests.size(), 60);
  for (const request& each : requests)
    EXPECT_EQ(each.steps.size(), 2 * each.sizes.size());
}

} // namespace
} // namespace fast_share
