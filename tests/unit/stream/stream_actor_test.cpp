#include "tests/unit/stepped_device.hpp"
#include "troupe/task.hpp"

namespace troupe::detail {
namespace {

struct stream_actor_test : stepped_device {
  task_body writing(char letter) {
    return [this, letter](task&) { ran += letter; };
  }

  std::string ran;
};

TEST_F(stream_actor_test, commands_run_by_number_whatever_order_they_arrive_in) {
  stepped_stream& stream = open();
  std::array commands{number(stream, writing('a')), number(stream, writing('b')),
                      number(stream, writing('c'))};
  stream.actor.receive(std::move(commands[2]));
  EXPECT_EQ(ran, "");
  stream.actor.receive(std::move(commands[0]));
  EXPECT_EQ(ran, "a");
  stream.actor.receive(std::move(commands[1]));
  EXPECT_EQ(ran, "abc");
  EXPECT_EQ(stream.state.timeline.finished.value(), 3U);
}

TEST_F(stream_actor_test, a_wait_parks_the_queue_until_a_message_ends_it) {
  stepped_stream& producer = open();
  stepped_stream& consumer = open();
  command produce = number(producer, writing('p'));
  consumer.actor.receive(number(consumer, writing('c'), {produce.result->command}));
  consumer.actor.receive(number(consumer, writing('d')));
  EXPECT_TRUE(consumer.mail.empty());

  producer.actor.receive(std::move(produce));
  EXPECT_EQ(ran, "p");
  ASSERT_TRUE(consumer.mail.next_is<dependency_ready>());
  consumer.step();
  EXPECT_EQ(ran, "pcd");
}

TEST_F(stream_actor_test, a_failure_skips_its_readers_and_nothing_else) {
  stepped_stream& stream = open();
  command writer = number(stream, [](task&) { throw std::runtime_error{"no luck"}; });
  command reader = number(stream, writing('r'));
  reader.inputs.add(writer.result);
  const auto read = reader.result;
  stream.actor.receive(std::move(writer));
  stream.actor.receive(std::move(reader));
  stream.actor.receive(number(stream, writing('o')));
  EXPECT_EQ(ran, "o");
  EXPECT_NE(read->failure.get(), nullptr);
  EXPECT_EQ(stream.state.timeline.finished.value(), 3U);
}

TEST_F(stream_actor_test, a_pause_holds_back_only_what_is_submitted_after_it) {
  stepped_stream& stream = open();
  command before = number(stream, writing('b'));
  stream.state.pause_issue();
  stream.actor.receive(std::move(before));
  stream.actor.receive(number(stream, writing('a')));
  deliver_all();
  EXPECT_EQ(ran, "b");
  stream.state.resume_issue();
  stream.step();
  EXPECT_EQ(ran, "ba");
}

TEST_F(stream_actor_test, it_goes_to_the_reaper_only_after_its_last_command) {
  stepped_stream& stream = open();
  command last = number(stream, writing('l'));
  stream.state.release();
  ASSERT_TRUE(stream.mail.next_is<finish_stream>());
  stream.step();
  EXPECT_TRUE(reaper_mail.empty());
  stream.actor.receive(std::move(last));
  EXPECT_EQ(ran, "l");
  EXPECT_TRUE(reaper_mail.next_is<reap>());
}

} // namespace
} // namespace troupe::detail
