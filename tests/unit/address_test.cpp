#include "actors/protocol/address.hpp"

#include "actors/protocol/job_runner.hpp"
#include "actors/protocol/stage.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace troupe::detail {
namespace {

TEST(address_test, every_accepted_message_is_handled_and_a_refused_one_is_left_alone) {
  const logger log{config{}};
  address<job> runner;
  std::atomic<int> accepted{0};
  int handled = 0;
  {
    stage actors{log};
    runner.open(actors.spawn<job>("runner", std::make_unique<job_runner>()));
    const auto send_until_refused = [&] {
      job work = [&] { ++handled; };
      for (; runner.send(std::move(work)); work = [&] { ++handled; })
        if (++accepted == 1000)
          runner.close();
      EXPECT_TRUE(work); // NOLINT(bugprone-use-after-move)
    };
    const std::jthread other{send_until_refused};
    send_until_refused();
  }
  EXPECT_EQ(handled, accepted);
}

} // namespace
} // namespace troupe::detail
