#include "tests/unit/stepped_device.hpp"

namespace troupe::detail {
namespace {

class device_actor_test : public stepped_device {
protected:
  struct request {
    std::uint64_t number = 0;
    answer<void> served;
    block* granted = nullptr;
  };

  request& post(stepped_stream& stream, std::size_t bytes, int priority = 0,
                const std::shared_ptr<budget_state>& budget = nullptr) {
    request& made = requests_.emplace_back();
    auto wanted = std::make_unique<waiter>();
    wanted->number = made.number = device.next_request_number();
    wanted->priority = priority;
    wanted->heap = stream.state.buffers;
    wanted->sizes = {bytes};
    wanted->total_bytes = bytes;
    wanted->budget = budget;
    EXPECT_TRUE(budget == nullptr || budget->waiters.try_join(100));
    wanted->answer = made.served.state;
    wanted->grant = [&made](std::span<block* const> taken) {
      made.granted = taken.front();
      made.served->succeed();
    };
    device.main_memory.waiter_sent(*wanted);
    device.release.send(wait_for_memory{memory_kind::main, std::move(wanted)});
    return made;
  }

  request& wait_for(stepped_stream& stream, std::size_t bytes, int priority = 0) {
    request& made = post(stream, bytes, priority);
    deliver_all();
    return made;
  }

  static bool shortcut_serves(stepped_stream& stream) {
    block* taken = stream.state.buffers->try_allocate(granule, block_purpose::buffer);
    if (taken != nullptr)
      drop(*taken);
    return taken != nullptr;
  }

private:
  std::deque<request> requests_;
};

TEST_F(device_actor_test, it_grows_a_heap_and_then_lends_it) {
  stepped_stream& stream = open();
  EXPECT_FALSE(shortcut_serves(stream));
  block& first = allocate(stream, granule);
  EXPECT_EQ(device.main_memory.reserved_bytes(), page);
  EXPECT_TRUE(shortcut_serves(stream));
  drop(first);
  EXPECT_TRUE(device_mail.empty());
}

TEST_F(device_actor_test, idle_ranges_move_between_heaps_with_no_call_to_the_driver) {
  stepped_stream& one = open();
  stepped_stream& other = open();
  drop(allocate(one, 4 * page));
  const std::uint64_t calls = device.main_memory.snapshot().driver_calls;
  block& moved = allocate(other, 3 * page);
  EXPECT_EQ(device.main_memory.snapshot().driver_calls, calls);
  EXPECT_EQ(moved.owner, other.state.buffers);
  EXPECT_EQ(device.main_memory.reserved_bytes(), 4 * page);
  drop(moved);
}

TEST_F(device_actor_test, it_refuses_what_only_live_memory_could_serve) {
  stepped_stream& stream = open();
  block& held = allocate(stream, 3 * page);
  const auto refused = ask_for(stream, 2 * page);
  ASSERT_NE(refused->failure(), nullptr);
  EXPECT_EQ(refused->failure()->code(), errc::out_of_memory);
  EXPECT_EQ(device.main_memory.reserved_bytes(), 3 * page);
  drop(held);
}

TEST_F(device_actor_test, requests_that_race_for_a_budgets_room_hold_up_no_other) {
  stepped_stream& stream = open();
  const auto tenant = std::make_shared<budget_state>(device, "tenant", granule);
  const request& early = post(stream, granule, 0, tenant);
  step_release();
  const request& urgent = post(stream, granule, 1, tenant);
  step_device();
  const auto other = ask_for(stream, granule);
  ASSERT_EQ(other->failure(), nullptr);
  drop(**other);

  deliver_all();
  ASSERT_TRUE(urgent.served->ready());
  EXPECT_FALSE(early.served->ready());
  drop(*urgent.granted);
  deliver_all();
  ASSERT_TRUE(early.served->ready());
  drop(*early.granted);
}

TEST_F(device_actor_test, a_waiter_keeps_the_heaps_recalled_until_a_free_wakes_it) {
  stepped_stream& stream = open();
  block& small = allocate(stream, granule);
  block& large = allocate(stream, 3 * page);
  const request& waiting = wait_for(stream, 2 * page);
  deliver_all();
  EXPECT_FALSE(waiting.served->ready());
  EXPECT_FALSE(shortcut_serves(stream));

  drop(large);
  ASSERT_TRUE(device_mail.next_is<memory_freed>());
  EXPECT_FALSE(waiting.served->ready());
  step_device();
  ASSERT_NE(waiting.granted, nullptr);
  EXPECT_TRUE(shortcut_serves(stream));
  drop(*waiting.granted);
  drop(small);
}

TEST_F(device_actor_test, waiters_are_served_by_priority_and_then_in_order) {
  stepped_stream& stream = open();
  block* held = &allocate(stream, 4 * page);
  const request& early = wait_for(stream, 3 * page);
  const request& late = wait_for(stream, 3 * page);
  const request& urgent = wait_for(stream, 3 * page, 1);
  for (const request* next : {&urgent, &early, &late}) {
    EXPECT_FALSE(next->served->ready());
    drop(*held);
    deliver_all();
    held = next->granted;
    ASSERT_NE(held, nullptr);
  }
  drop(*held);
}

TEST_F(device_actor_test, a_request_that_was_posted_before_a_free_is_taken_in_first) {
  stepped_stream& stream = open();
  block& held = allocate(stream, 4 * page);
  const request& early = wait_for(stream, 3 * page);
  const request& urgent = post(stream, 3 * page, 1);
  drop(held);
  while (step_device()) {
  }
  EXPECT_FALSE(early.served->ready());
  deliver_all();
  ASSERT_NE(urgent.granted, nullptr);
  drop(*urgent.granted);
  deliver_all();
  ASSERT_NE(early.granted, nullptr);
  drop(*early.granted);
}

TEST_F(device_actor_test, memory_that_is_not_yet_announced_goes_to_the_first_waiter) {
  stepped_stream& stream = open();
  block& held = allocate(stream, 4 * page);
  const request& large = wait_for(stream, 4 * page);
  drop(held);
  const auto later = ask_for(stream, page);
  ASSERT_NE(large.granted, nullptr);
  EXPECT_NE(later->failure(), nullptr);
  drop(*large.granted);
}

TEST_F(device_actor_test, a_withdrawal_lets_the_next_waiter_through) {
  stepped_stream& stream = open();
  block& older = allocate(stream, 2 * page);
  const request& head = wait_for(stream, 3 * page);
  block& held = allocate(stream, 2 * page);
  drop(older);
  const request& behind = wait_for(stream, 2 * page);
  EXPECT_FALSE(behind.served->ready());
  owner->receive(withdraw{memory_kind::main, head.number});
  ASSERT_NE(behind.granted, nullptr);
  drop(*behind.granted);
  drop(held);
}

TEST_F(device_actor_test, a_lower_limit_gives_back_idle_memory_and_fails_hopeless_waiters) {
  stepped_stream& stream = open();
  block& held = allocate(stream, 2 * page);
  drop(allocate(stream, 2 * page));
  const request& waiting = wait_for(stream, 3 * page);
  const answer<void> changed;
  owner->receive(change_limit{2 * page, changed});
  EXPECT_TRUE(changed->ready());
  EXPECT_EQ(device.main_memory.reserved_bytes(), 2 * page);
  ASSERT_NE(waiting.served->failure(), nullptr);
  EXPECT_EQ(waiting.served->failure()->code(), errc::out_of_memory);
  drop(held);
}

TEST_F(device_actor_test, a_lost_device_fails_its_waiters) {
  stepped_stream& stream = open();
  block& held = allocate(stream, 4 * page);
  const request& waiting = wait_for(stream, page);
  device.lose("a test says so");
  ASSERT_TRUE(device_mail.next_is<device_faulted>());
  step_device();
  ASSERT_NE(waiting.served->failure(), nullptr);
  EXPECT_EQ(waiting.served->failure()->code(), errc::device_lost);
  drop(held);
}

} // namespace
} // namespace troupe::detail
