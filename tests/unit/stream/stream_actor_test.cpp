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
  stream.receive(std::move(commands[2]));
  EXPECT_EQ(ran, "");
  stream.receive(std::move(commands[0]));
  EXPECT_EQ(ran, "a");
  stream.receive(std::move(commands[1]));
  EXPECT_EQ(ran, "abc");
  EXPECT_EQ(stream.state.timeline.finished.value(), 3U);
}

TEST_F(stream_actor_test, a_wait_parks_the_queue_until_a_message_ends_it) {
  stepped_stream& producer = open();
  stepped_stream& consumer = open();
  command_ptr produce = number(producer, writing('p'));
  consumer.receive(number(consumer, writing('c'), {produce->result->command}));
  consumer.receive(number(consumer, writing('d')));
  EXPECT_TRUE(consumer.mail.empty());

  producer.receive(std::move(produce));
  EXPECT_EQ(ran, "p");
  ASSERT_TRUE(consumer.mail.next_is<dependency_ready>());
  consumer.step();
  EXPECT_EQ(ran, "pcd");
}

TEST_F(stream_actor_test, a_failure_skips_its_readers_and_nothing_else) {
  stepped_stream& stream = open();
  command_ptr writer = number(stream, [](task&) { throw std::runtime_error{"no luck"}; });
  command_ptr reader = number(stream, writing('r'));
  reader->inputs.add(writer->result);
  const auto read = reader->result;
  stream.receive(std::move(writer));
  stream.receive(std::move(reader));
  stream.receive(number(stream, writing('o')));
  EXPECT_EQ(ran, "o");
  EXPECT_NE(read->failure.get(), nullptr);
  EXPECT_EQ(stream.state.timeline.finished.value(), 3U);
}

TEST_F(stream_actor_test, a_pause_holds_back_only_what_is_submitted_after_it) {
  stepped_stream& stream = open();
  command_ptr before = number(stream, writing('b'));
  stream.state.pause_issue();
  stream.receive(std::move(before));
  stream.receive(number(stream, writing('a')));
  deliver_all();
  EXPECT_EQ(ran, "b");
  stream.state.resume_issue();
  stream.step();
  EXPECT_EQ(ran, "ba");
}

TEST_F(stream_actor_test, it_goes_to_the_reaper_only_after_its_last_command) {
  stepped_stream& stream = open();
  command_ptr last = number(stream, writing('l'));
  stream.mail.start_actor();
  stream.state.release();
  ASSERT_TRUE(stream.mail.next_is<dependency_ready>());
  stream.step();
  EXPECT_TRUE(reaper_mail.empty());
  stream.receive(std::move(last));
  EXPECT_EQ(ran, "l");
  EXPECT_TRUE(reaper_mail.next_is<reap>());
}

TEST_F(stream_actor_test, any_number_of_commands_cost_one_message) {
  stepped_stream& stream = open();
  for (const char letter : {'a', 'b', 'c'})
    stream.mail.send(number(stream, writing(letter)));
  stream.step();
  EXPECT_EQ(ran, "abc");
  EXPECT_TRUE(stream.mail.empty());

  stream.mail.send(number(stream, writing('d')));
  EXPECT_TRUE(stream.mail.next_is<commands_queued>());
}

TEST_F(stream_actor_test, a_stream_with_no_command_closes_without_it) {
  stepped_stream& stream = open();
  drop(allocate(stream, page));
  stream.state.release();
  EXPECT_TRUE(reaper_mail.next_is<reap>());
  EXPECT_FALSE(stream.mail.has_started);
}

TEST_F(stream_actor_test, it_waits_for_a_borrowed_turn_and_is_woken_at_its_end) {
  stepped_stream& stream = open();
  command_ptr borrowed = number(stream);
  stream.receive(number(stream, writing('a')));
  EXPECT_EQ(ran, "");
  stream.state.issuer.give_back(std::move(borrowed));
  stream.step();
  EXPECT_EQ(ran, "a");
}

TEST_F(stream_actor_test, a_borrower_closes_a_stream_that_was_let_go_in_its_turn) {
  stepped_stream& stream = open();
  command_ptr borrowed = number(stream);
  stream.state.release();
  EXPECT_TRUE(reaper_mail.empty());
  stream.state.issuer.give_back(std::move(borrowed));
  EXPECT_TRUE(reaper_mail.next_is<reap>());
  EXPECT_FALSE(stream.mail.has_started);
}

} // namespace
} // namespace troupe::detail
