#include "actors/sync/pin_count.hpp"

#include <gtest/gtest.h>

namespace troupe::detail {
namespace {

TEST(pin_count, a_pin_and_the_lock_exclude_each_other) {
  pin_count pins;
  ASSERT_TRUE(pins.try_pin());
  EXPECT_FALSE(pins.try_lock());
  EXPECT_FALSE(pins.unpin());

  ASSERT_TRUE(pins.try_lock());
  EXPECT_FALSE(pins.try_pin());
  pins.unlock();
  EXPECT_TRUE(pins.try_pin());
}

TEST(pin_count, a_ration_lets_so_many_in_and_the_last_one_out_reports) {
  pin_count pins;
  pins.set_ration(2);
  EXPECT_TRUE(pins.try_pin());
  EXPECT_TRUE(pins.try_pin());
  EXPECT_FALSE(pins.try_pin());
  pins.pin();

  EXPECT_FALSE(pins.unpin());
  EXPECT_FALSE(pins.unpin());
  EXPECT_TRUE(pins.unpin());
  EXPECT_FALSE(pins.try_pin());
  pins.end_ration();
  EXPECT_TRUE(pins.try_pin());
}

} // namespace
} // namespace troupe::detail
