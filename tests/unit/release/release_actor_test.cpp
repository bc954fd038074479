#include "tests/unit/stepped_device.hpp"

namespace troupe::detail {
namespace {

using release_actor_test = stepped_device;

TEST_F(release_actor_test, it_hears_nothing_of_a_block_whose_commands_have_finished) {
  stepped_stream& stream = open();
  block& used = allocate(stream, page);
  use(stream, used);
  stream.step();
  drop(used);
  EXPECT_TRUE(release_mail.empty());
  EXPECT_EQ(stream.state.buffers->taken_bytes(), 0U);
}

TEST_F(release_actor_test, it_holds_a_block_until_every_stream_has_finished_with_it) {
  stepped_stream& one = open();
  stepped_stream& other = open();
  block& used = allocate(one, page);
  use(one, used);
  use(other, used);
  drop(used);
  ASSERT_TRUE(release_mail.next_is<blocks_dropped>());
  step_release();

  one.step();
  while (step_release()) {
  }
  EXPECT_EQ(device.main_memory.pending_bytes(), page);

  other.step();
  ASSERT_TRUE(release_mail.next_is<finished_up_to>());
  EXPECT_EQ(device.main_memory.pending_bytes(), page);
  step_release();
  EXPECT_EQ(device.main_memory.pending_bytes(), 0U);
  EXPECT_EQ(one.state.buffers->live_bytes(), 0U);
}

TEST_F(release_actor_test, any_number_of_drops_cost_one_message) {
  stepped_stream& stream = open();
  for (int count = 0; count < 3; ++count) {
    block& used = allocate(stream, page);
    use(stream, used);
    drop(used);
  }
  step_release();
  EXPECT_TRUE(release_mail.empty());
  EXPECT_EQ(device.main_memory.pending_bytes(), 3 * page);
}

TEST_F(release_actor_test, a_request_gets_a_finished_block_whose_news_is_still_on_its_way) {
  stepped_stream& stream = open();
  block& used = allocate(stream, 4 * page);
  const std::byte* start = used.memory.begin;
  use(stream, used);
  drop(used);
  step_release();
  stream.step();
  ASSERT_TRUE(release_mail.next_is<finished_up_to>());

  const answer<block*> granted;
  releaser.receive(allocate_block{stream.state.buffers, 4 * page, {}, false, granted});
  ASSERT_TRUE(device_mail.next_is<allocate_block>());
  step_device();
  ASSERT_EQ(granted->failure(), nullptr);
  EXPECT_EQ((*granted)->memory.begin, start);
  drop(**granted);
}

TEST_F(release_actor_test, a_drain_is_answered_after_the_blocks_are_back) {
  stepped_stream& stream = open();
  block& used = allocate(stream, page);
  use(stream, used);
  drop(used);
  const answer<void> drained;
  releaser.receive(drain_blocks{drained});
  while (step_release()) {
  }
  EXPECT_FALSE(drained->ready());

  stream.step();
  while (!drained->ready())
    ASSERT_TRUE(step_release());
  EXPECT_FALSE(device.main_memory.has_pending_blocks());
}

struct release_threshold_test : stepped_device {
  release_threshold_test() : stepped_device({.release_threshold = page}) {}
};

TEST_F(release_threshold_test, finished_blocks_stay_until_they_pass_it_together) {
  stepped_stream& stream = open();
  for (const std::size_t pending_after : {page, std::size_t{0}}) {
    block& used = allocate(stream, page);
    use(stream, used);
    drop(used);
    stream.step();
    deliver_all();
    EXPECT_EQ(device.main_memory.pending_bytes(), pending_after);
  }
}

} // namespace
} // namespace troupe::detail
