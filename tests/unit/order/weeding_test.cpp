#include "actors/sync/progress.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace troupe::detail {
namespace {

/// Subscribes for a future that is then cancelled. The reaction holds a share of `witness`.
void subscribe_in_vain(progress& counter, std::uint64_t number,
                       const std::shared_ptr<int>& witness) {
  const auto answer = std::make_shared<future_core>();
  counter.when(
      number, [witness] {}, answer);
  answer->cancel();
}

TEST(weeding_test, unwanted_subscribers_go_whether_or_not_the_number_moves) {
  for (const bool moves : {false, true}) {
    progress counter;
    const auto witness = std::make_shared<int>();
    for (std::uint64_t round = 1; round <= 5000; ++round) {
      subscribe_in_vain(counter, 10'000, witness);
      if (moves)
        counter.advance(round);
    }
    EXPECT_LT(witness.use_count(), 1000);
  }
}

TEST(weeding_test, wanted_subscribers_keep_their_order) {
  progress counter;
  std::vector<int> heard;
  for (int name = 0; name < 2000; ++name)
    counter.when(
        1, [&heard, name] { heard.push_back(name); }, std::make_shared<future_core>());
  counter.advance(1);
  EXPECT_EQ(heard.size(), 2000U);
  EXPECT_TRUE(std::ranges::is_sorted(heard));
}

TEST(weeding_test, a_subscriber_that_is_off_the_list_during_an_advance_still_runs_once) {
  progress counter;
  const auto witness = std::make_shared<int>();
  const auto weed = [&](const std::stop_token& stop) {
    while (!stop.stop_requested())
      subscribe_in_vain(counter, UINT64_MAX, witness);
  };
  std::atomic<std::uint64_t> runs{0};
  constexpr std::uint64_t rounds = 2000;
  {
    const std::jthread first{weed};
    const std::jthread second{weed};
    for (std::uint64_t number = 1; number <= rounds; ++number) {
      const auto answer = std::make_shared<future_core>();
      counter.when(
          number, [&runs, answer] { ++runs, answer->succeed(); }, answer);
      for (int count = 0; count < 50; ++count)
        subscribe_in_vain(counter, UINT64_MAX, witness);
      counter.advance(number);
      answer->await_answer();
    }
  }
  EXPECT_EQ(runs, rounds);
}

} // namespace
} // namespace troupe::detail
