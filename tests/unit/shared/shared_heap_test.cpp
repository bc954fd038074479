#include "actors/shared/shared_heap.hpp"

#include "actors/shared/runtime_state.hpp"
#include "devices/cpu/cpu.hpp"

#include <gtest/gtest.h>

namespace troupe::detail {
namespace {

/// One slot over one segment, with the test in the device actor's place.
struct bench {
  explicit bench(bool shortcut)
      : runtime(std::make_shared<runtime_state>(config{.shortcut = shortcut})) {
    slot.recall()->add({{memory.data(), memory.data() + memory.size()}, memory.data(), 0});
    slot.lend();
  }

  std::shared_ptr<runtime_state> runtime;
  device_state device{*runtime, {}, load_cpu({})->open(0)};
  shared_heap slot{device, memory_kind::main, reuse_rule::once_finished, nullptr, {4096, false}};
  std::array<std::byte, 4096> memory{};
};

TEST(shared_heap_test, a_lent_heap_serves_callers_until_it_is_short) {
  bench on{true};
  EXPECT_NE(on.slot.try_allocate(2048, block_purpose::buffer), nullptr);
  EXPECT_NE(on.slot.try_allocate(2000, block_purpose::buffer), nullptr);
  EXPECT_EQ(on.slot.try_allocate(1, block_purpose::buffer), nullptr);
  EXPECT_EQ(on.slot.taken_bytes(), 4096U);
}

TEST(shared_heap_test, a_recalled_heap_refuses_callers_but_still_gets_their_blocks) {
  bench on{true};
  block* taken = on.slot.try_allocate(granule, block_purpose::buffer);
  const heap* held = on.slot.recall();
  EXPECT_EQ(on.slot.try_allocate(granule, block_purpose::buffer), nullptr);
  on.slot.free(*taken);
  EXPECT_EQ(held->used_bytes(), granule);
  EXPECT_EQ(on.slot.dropped_bytes(), granule);
  EXPECT_EQ(on.slot.recall()->used_bytes(), 0U);
  EXPECT_EQ(on.slot.dropped_bytes(), 0U);
}

TEST(shared_heap_test, a_watched_heap_sends_one_message_for_any_number_of_returns) {
  struct counter final : receiver<device_message> {
    void receive(device_message&& message) override {
      count += std::holds_alternative<memory_freed>(message) ? 1 : 0;
    }
    int count = 0;
  };
  bench on{true};
  auto mailbox = std::make_unique<counter>();
  const int& messages = mailbox->count;
  on.device.actor.open(std::move(mailbox));
  const auto take = [&] { return on.slot.try_allocate(granule, block_purpose::buffer); };
  const std::array taken{take(), take(), take()};

  const heap* held = on.slot.recall();
  on.slot.free(*taken[0]);
  on.slot.watch_returns();
  EXPECT_EQ(held->used_bytes(), 2 * granule);
  on.slot.recall();
  EXPECT_EQ(messages, 0);
  on.slot.free(*taken[1]);
  on.slot.free(*taken[2]);
  EXPECT_EQ(messages, 1);
  EXPECT_EQ(on.slot.recall()->used_bytes(), 0U);
}

TEST(shared_heap_test, one_that_is_lent_to_carve_outs_serves_nobody_else) {
  bench on{true};
  const auto tenant = std::make_shared<budget_state>(on.device, "tenant", 4096);
  const auto reservation = std::make_shared<budget_state>(tenant, 0);
  ASSERT_TRUE(tenant->try_charge(1024) && reservation->try_widen(1024));
  block* plain = on.slot.try_allocate(granule, block_purpose::buffer);
  heap& held = *on.slot.recall();
  reservation->carve_out->cut_excess(1024);
  held.set_aside(1024, held.open_partition(reservation->carve_out));
  on.slot.lend(borrowers::carve_outs);

  EXPECT_EQ(on.slot.try_allocate(granule, block_purpose::buffer), nullptr);
  EXPECT_EQ(on.slot.try_allocate(granule, block_purpose::buffer, {tenant.get()}), nullptr);
  const auto spend = [&] {
    return on.slot.try_allocate(granule, block_purpose::buffer, {reservation.get()});
  };
  const std::array spent{spend(), spend()};
  ASSERT_NE(spent[1], nullptr);
  on.slot.release(*spent[0]);
  EXPECT_EQ(on.slot.dropped_bytes(), 0U);
  EXPECT_EQ(reservation->used_bytes(), granule);

  // These two may help a waiter, so they go by the list that the device actor watches.
  on.slot.release(*plain);
  reservation->carve_out->add_excess(1024);
  on.slot.release(*spent[1]);
  EXPECT_EQ(on.slot.dropped_bytes(), 2 * granule);
  EXPECT_EQ(on.slot.recall()->taken_bytes(), 1024 - granule);
  EXPECT_TRUE(held.is_consistent());
}

TEST(shared_heap_test, nothing_is_lent_with_the_shortcut_off) {
  bench off{false};
  EXPECT_EQ(off.slot.try_allocate(granule, block_purpose::buffer), nullptr);
  EXPECT_NE(off.slot.recall()->allocate(granule), nullptr);
}

} // namespace
} // namespace troupe::detail
