#include "actors/device/hold_back.hpp"

#include <gtest/gtest.h>

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;

class hold_back_test : public ::testing::Test {
protected:
  bool holds(std::chrono::milliseconds at, hold_back::outlook seen) {
    return rule.judge(seen, instant{1h + at}, /*next_grant=*/100).has_value();
  }

  hold_back rule{/*arrival=*/7, 10ms};
};

TEST_F(hold_back_test, others_pass_until_later_grants_alone_are_in_the_way) {
  EXPECT_FALSE(holds(0ms, {5, 0, false}));
  EXPECT_FALSE(holds(1ms, {8, 7, true}));
  EXPECT_TRUE(holds(2ms, {7, 7, false}));
}

TEST_F(hold_back_test, it_holds_them_back_for_as_long_as_it_comes_nearer) {
  for (std::size_t step = 0; step < 10; ++step)
    EXPECT_TRUE(holds(9ms * step, {10 - step, 10 - step, false}));
  EXPECT_TRUE(holds(90ms, {1, 1, false}));
  EXPECT_EQ(rule.since(), 7U);
  EXPECT_FALSE(holds(91ms, {1, 1, false}));
  EXPECT_EQ(rule.since(), 100U);
}

TEST_F(hold_back_test, its_patience_and_their_respite_double_each_time) {
  auto now = 0ms;
  for (const auto time : {10ms, 20ms, 40ms}) {
    EXPECT_TRUE(holds(now, {0, 0, true}));
    EXPECT_TRUE(holds(now + time - 1ms, {0, 0, true}));
    EXPECT_FALSE(holds(now + time, {0, 0, true}));
    EXPECT_FALSE(holds(now + 2 * time - 1ms, {0, 0, true}));
    now += 2 * time;
  }
}

TEST_F(hold_back_test, it_gives_way_at_once_when_they_have_all_gone_in_vain) {
  EXPECT_FALSE(holds(0ms, {0, 0, false}));
  EXPECT_TRUE(holds(0ms, {0, 3, false}));
  EXPECT_FALSE(holds(1ms, {0, 0, false}));
  EXPECT_FALSE(holds(10ms, {0, 3, false}));
  EXPECT_TRUE(holds(11ms, {0, 3, false}));
}

} // namespace
} // namespace troupe::detail
