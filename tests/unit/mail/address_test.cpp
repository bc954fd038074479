#include "actors/mail/address.hpp"

#include "actors/host/actor_host.hpp"
#include "actors/mail/promise.hpp"

#include <gtest/gtest.h>

#include <thread>

namespace troupe::detail {
namespace {

struct job_runner final : receiver<job> {
  explicit job_runner(std::string* last_words = nullptr) : last_words(last_words) {}

  void receive(job&& work) override { work(); }
  void died(const std::string& cause) override { *last_words = cause; }

  std::string* last_words;
};

TEST(address_test, an_actor_that_throws_is_told_so_and_its_mail_is_still_answered) {
  const logger log{config{.log_level = log_level::off}};
  std::string last_words;
  actor_host actors{log};
  address<job> runner;
  runner.open(actors.spawn<job>("runner", std::make_unique<job_runner>(&last_words)));
  const future<void> in_hand = ask<void>([&](promise<void> answer) {
    runner.send([answer = std::move(answer)] { throw std::runtime_error{"broken"}; });
  });
  const future<void> later = ask<void>([&](promise<void> answer) {
    runner.send([answer = std::move(answer)]() mutable { answer.succeed(); });
  });
  runner.close();
  ASSERT_NE(in_hand.error(), nullptr);
  EXPECT_EQ(in_hand.error()->code(), errc::device_lost);
  EXPECT_EQ(later.error(), nullptr);
  EXPECT_EQ(last_words, "runner threw: broken");
}

TEST(address_test, every_accepted_message_is_handled_and_a_refused_one_is_left_alone) {
  const logger log{config{}};
  address<job> runner;
  std::atomic<int> accepted{0};
  int handled = 0;
  {
    actor_host actors{log};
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
