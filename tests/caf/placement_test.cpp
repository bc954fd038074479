#include "examples/cluster/placement.hpp"

#include <gtest/gtest.h>

namespace cluster {
namespace {

device_load reporting(std::uint64_t free_bytes, std::uint64_t streams, std::uint64_t tasks) {
  device_load made;
  made.update({.device = "cpu",
               .tasks = {"a"},
               .limit_bytes = 100,
               .client_limit_bytes = 80,
               .free_bytes = free_bytes,
               .streams = streams,
               .unfinished_tasks = tasks});
  return made;
}

TEST(placement, takes_the_shortest_queue_that_has_room_and_then_the_most_room) {
  const std::vector devices{reporting(100, 1, 1), reporting(50, 4, 2), reporting(10, 1, 0),
                            reporting(20, 1, 0), device_load{}};
  EXPECT_EQ(place(devices, "a", 10), 3);
  EXPECT_EQ(place(devices, "a", 50), 1);
  EXPECT_EQ(place(devices, "a", 80), 0);
  EXPECT_EQ(place(devices, "a", 81), std::nullopt);
  EXPECT_EQ(place(devices, "b", 1), std::nullopt);
}

TEST(placement, counts_its_own_jobs_once_and_keeps_a_short_queue) {
  device_load device = reporting(100, 1, 0);
  device.add_job(30);
  EXPECT_EQ(device.free_bytes(), 70);
  device.update({.device = "cpu",
                 .tasks = {"a"},
                 .limit_bytes = 100,
                 .client_limit_bytes = 80,
                 .free_bytes = 60,
                 .streams = 1,
                 .unfinished_tasks = 1});
  EXPECT_EQ(device.free_bytes(), 60);
  EXPECT_EQ(device.jobs_per_stream(), 1);
  device.add_job(1);
  EXPECT_FALSE(device.can_take("a", 1));
  device.remove_job(30);
  EXPECT_TRUE(device.can_take("a", 80));
}

} // namespace
} // namespace cluster
