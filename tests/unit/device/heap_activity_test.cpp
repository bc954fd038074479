#include "actors/device/heap_activity.hpp"

#include <gtest/gtest.h>

#include <array>

namespace troupe::detail {
namespace {

class heap_activity_test : public ::testing::Test {
protected:
  /// One heap allocates, and then misses. Returns whether it may take the other's ranges.
  bool takes_after(std::size_t own, std::uint64_t allocations, thread_id asker = 1) {
    counts_.at(own) += allocations;
    now += std::chrono::microseconds{100};
    for (std::size_t each = 0; each < heaps_.size(); ++each)
      heaps_.at(each).look(now, counts_.at(each));
    heap_activity& other = heaps_.at(1 - own);
    const bool may = other.may_lend(heaps_.at(own).note_miss(now, asker));
    if (may)
      other.note_loss(now, asker, heaps_.at(own));
    return may;
  }

  /// How many of 100 turns take from the other heap.
  int count_takings(std::uint64_t turn, std::array<thread_id, 2> threads) {
    int takings = 0;
    for (std::size_t index = 0; index < 100; ++index)
      takings += takes_after(index % 2, turn, threads.at(index % 2)) ? 1 : 0;
    return takings;
  }

  instant now = instant{} + std::chrono::hours{1};

private:
  std::array<heap_activity, 2> heaps_;
  std::array<std::uint64_t, 2> counts_{};
};

TEST_F(heap_activity_test, long_turns_on_one_thread_share_a_cache) {
  EXPECT_EQ(count_takings(100, {1, 1}), 100);
}

TEST_F(heap_activity_test, short_turns_soon_stop_taking_from_each_other) {
  EXPECT_LE(count_takings(1, {1, 1}), 4);
}

TEST_F(heap_activity_test, so_do_two_threads_until_one_has_been_idle) {
  EXPECT_LE(count_takings(100, {1, 2}), 4);
  now += heap_activity::idle_time;
  EXPECT_TRUE(takes_after(0, 1));
}

} // namespace
} // namespace troupe::detail
