#include "actors/sync/pointer_table.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace troupe::testing {
namespace {

TEST(pointer_table, keeps_each_threads_entries_while_they_come_and_go) {
  constexpr std::size_t threads = 4;
  constexpr std::size_t each = 5000;
  const std::vector<char> addresses(threads * each);
  detail::pointer_table<std::size_t> table;

  const auto churn = [&](std::size_t first) {
    for (int round = 0; round < 3; ++round) {
      for (std::size_t i = first; i < first + each; ++i)
        table.insert(&addresses[i], i);
      for (std::size_t i = first; i < first + each; ++i) {
        ASSERT_EQ(*table.find(&addresses[i]), i);
        ASSERT_EQ(table.take(&addresses[i]), i);
        ASSERT_EQ(table.find(&addresses[i]), nullptr);
      }
    }
    table.insert(&addresses[first], 1);
  };
  std::vector<std::jthread> workers;
  workers.reserve(threads);
  for (std::size_t index = 0; index < threads; ++index)
    workers.emplace_back(churn, index * each);
  workers.clear();

  std::size_t left = 0;
  table.for_each([&](std::size_t value) { left += value; });
  EXPECT_EQ(left, threads);
  EXPECT_EQ(table.take(nullptr), std::nullopt);
}

} // namespace
} // namespace troupe::testing
