#include "actors/order/timeline.hpp"

#include <gmock/gmock.h>

#include <thread>

namespace troupe::detail {
namespace {

TEST(progress_test, subscribers_run_in_order_when_their_number_is_reached) {
  progress counter;
  std::vector<int> heard;
  counter.when(2, [&] { heard.push_back(2); });
  counter.when(1, [&] { heard.push_back(1); });
  counter.when(2, [&] { heard.push_back(22); });
  counter.when(3, [&] { heard.push_back(3); });
  counter.when(0, [&] { heard.push_back(0); });
  counter.advance(2);
  EXPECT_THAT(heard, ::testing::ElementsAre(0, 1, 2, 22));
}

TEST(progress_test, a_subscriber_that_races_the_advance_runs_exactly_once) {
  constexpr std::uint64_t rounds = 20000;
  progress counter;
  std::atomic<std::uint64_t> runs{0};
  {
    const std::jthread advancer{[&] {
      for (std::uint64_t number = 1; number <= rounds; ++number)
        counter.advance(number);
    }};
    for (std::uint64_t round = 0; round < rounds; ++round)
      counter.when(std::min(counter.value() + 1, rounds), [&] { ++runs; });
  }
  EXPECT_EQ(runs, rounds);
}

TEST(timeline_test, tickets_are_bounded_and_go_on_after_a_close) {
  detail::timeline timeline{nullptr};
  EXPECT_EQ(timeline.take_ticket(1).number, 1U);
  EXPECT_EQ(timeline.take_ticket(1).verdict, timeline::ticket::full);
  timeline.finished.advance(1);
  EXPECT_EQ(timeline.close(), 1U);
  EXPECT_EQ(timeline.take_ticket(1).verdict, timeline::ticket::closed);
  timeline.reopen();
  EXPECT_EQ(timeline.take_ticket(1).number, 2U);
}

TEST(timeline_test, knows_which_of_its_commands_follows_anothers) {
  detail::timeline timeline{nullptr};
  detail::timeline other{nullptr};
  timeline.note_wait(4, {&other, 9});
  EXPECT_EQ(timeline.follower_of({&other, 8}), 4U);
  EXPECT_EQ(timeline.follower_of({&other, 10}), 0U);
  EXPECT_EQ(timeline.follower_of({&timeline, 2}), 2U);
}

TEST(timeline_test, threads_that_raise_a_clock_at_once_leave_the_maximum_for_each_timeline) {
  std::array<timeline, 3> timelines{timeline{nullptr}, timeline{nullptr}, timeline{nullptr}};
  vector_clock clock;
  const auto raise_all = [&](std::uint64_t first) {
    for (std::uint64_t number = first; number <= 1000; number += 2)
      for (timeline& timeline : timelines)
        clock.raise({&timeline, number});
  };
  {
    const std::jthread odd{raise_all, 1};
    raise_all(2);
  }
  std::vector<std::uint64_t> numbers;
  clock.for_each([&](command_id each) { numbers.push_back(each.number); });
  EXPECT_THAT(numbers, ::testing::ElementsAre(1000, 1000, 1000));
}

} // namespace
} // namespace troupe::detail
