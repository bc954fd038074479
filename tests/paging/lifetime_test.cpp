// Handles that go in any order, and shutdown.

#include "tests/paging/paging.hpp"

namespace troupe::testing {
namespace {

TEST_P(paging, a_buffer_outlives_its_regions_handle_and_its_budgets) {
  start(1);
  buffer weights;
  {
    const budget tenant = dev.make_budget("tenant", unit);
    weights = changed("model", 1, {.budget = &tenant}).data;
  }
  EXPECT_TRUE(has_pattern(on_file("next", 2).data, 2));
  EXPECT_TRUE(has_pattern(weights, 1));
}

TEST_P(paging, a_dropped_buffer_serves_the_commands_that_were_queued_and_is_not_saved) {
  start(2);
  model weights = changed("model", 1);
  weights.all.evict().get();
  buffer out = s1.allocate(unit);
  const backlog queued{s2};
  touch(s2, write(weights.data));
  s2.copy(out, weights.data);
  weights = {};
  flush();
  queued.release();
  EXPECT_TRUE(has_pattern(out, 1));
  settle();
  EXPECT_EQ(dev.stats().paging.mapped_bytes, 0U);
  EXPECT_EQ(dev.stats().paging.saved_bytes, unit);
}

TEST_P(paging, a_buffer_that_is_dropped_stays_for_a_queued_command_on_its_whole_region) {
  start(2);
  model weights = on_file("model", 1);
  buffer out = s1.allocate(unit);
  const backlog queued{s2};
  s2.submit(
      [raw = weights.data.data()](task& t, auto, auto to) { launch_copy(t, to.data(), raw, unit); },
      read(weights.all), overwrite(out));
  weights = {};
  flush();
  queued.release();
  EXPECT_TRUE(has_pattern(out, 1));
}

TEST_P(paging, a_buffer_may_be_dropped_while_it_is_saved_or_loaded) {
  start(1, {.host_limit = 0});
  for (const bool saving : {true, false}) {
    model weights = saving ? changed("model", 1) : on_file("model", 1);
    const file_calls::stall disk{saving ? "pwrite" : "pread"};
    if (saving)
      weights.all.evict();
    else
      weights.all.restore();
    disk.await_caller();
    weights = {};
    disk.release();
    EXPECT_TRUE(has_pattern(on_file("next", 2).data, 2));
  }
}

TEST_P(paging, an_allocator_keeps_its_region_and_what_it_has_not_freed_goes_with_it) {
  start(1);
  std::optional memory{dev.make_region("engine").allocator()};
  EXPECT_NE(memory->allocate(unit), nullptr);
  EXPECT_EQ(dev.stats().paging.bytes, unit);
  memory.reset();
  EXPECT_TRUE(eventually([&] { return dev.stats().paging.bytes == 0; }));
}

TEST_P(paging, a_sparse_buffer_may_be_dropped_under_queued_work_and_a_waiting_commit) {
  start(1);
  sparse_buffer cache = s1.allocate_sparse(2 * unit);
  cache.commit({{0, unit}}).get();
  const future<void> waiting = cache.commit({{unit, unit}});
  const hold held{s2};
  s2.fill(use(cache, {0, unit}), 7);
  future<bytes> seen = s2.download(read<std::uint8_t>(cache, {0, unit}));
  cache = {};
  flush();
  held.release();
  EXPECT_EQ(seen.get(), bytes(unit, 7));
  waiting.wait();
  EXPECT_TRUE(s1.async_allocate(unit).get());
}

TEST_P(paging, shutdown_finishes_the_commands_that_still_have_to_page) {
  start(1);
  const model first = changed("first", 1);
  const model second = changed("second", 2);
  const gate begun;
  s1.submit([begun](task&) { begun.wait(); });
  future<bytes> early = s1.download<std::uint8_t>(first.data);
  future<bytes> late = s1.download<std::uint8_t>(second.data);
  s2.submit([&, begun](task&) { // From a task it only begins.
    rt->shutdown();
    begun.open();
  });
  begun.wait();
  rt->shutdown();
  EXPECT_EQ(early.get(), pattern(1));
  EXPECT_EQ(late.get(), pattern(2));
}

TEST_P(paging, shutdown_fails_what_would_wait_for_room_for_ever) {
  start(1);
  const model weights = on_file("model", 1);
  const sparse_buffer cache = s1.allocate_sparse(unit);
  const buffer in_the_way = s1.allocate(unit);
  const mark parked = touch(s2, read(weights.data));
  future<void> restored = weights.all.restore();
  future<residency> held = weights.all.hold();
  future<void> committed = cache.commit({{0, unit}});
  const future<std::size_t> evicted = weights.all.evict();
  rt->shutdown();
  EXPECT_ERROR(parked.sync().get(), shut_down, "");
  EXPECT_ERROR(restored.get(), shut_down, "");
  EXPECT_ERROR(held.get(), shut_down, "");
  EXPECT_ERROR(committed.get(), shut_down, "");
  EXPECT_TRUE(evicted.ready());
}

TEST_P(paging, handles_outlive_the_runtime) {
  start(3);
  const model saved = changed("saved", 1);
  saved.all.evict().get();
  const model weights = changed("model", 2);
  const allocator memory = weights.all.allocator();
  void* const raw = memory.allocate(kib);
  const residency held = weights.all.hold().get();
  const sparse_buffer cache = s1.allocate_sparse(unit);
  cache.commit({{0, 1}}).get();
  rt.reset();

  EXPECT_EQ(weights.all.name(), "model");
  EXPECT_EQ(saved.all.stats().saved_bytes, unit);
  EXPECT_EQ(weights.data.data(), nullptr);
  EXPECT_EQ(weights.data.size(), unit);
  EXPECT_EQ(cache.data(), nullptr);
  EXPECT_EQ(cache.page_bytes(), page());
  EXPECT_ERROR(dev.make_region("late"), shut_down, "");
  EXPECT_ERROR(weights.all.allocate(kib), shut_down, "");
  EXPECT_ERROR(weights.all.load(file_of(bytes(1))), shut_down, "");
  EXPECT_ERROR(weights.all.evict().get(), shut_down, "");
  EXPECT_ERROR(weights.all.restore().get(), shut_down, "");
  EXPECT_ERROR(weights.all.hold().get(), shut_down, "");
  EXPECT_ERROR(memory.allocate(kib), shut_down, "");
  EXPECT_ERROR(touch(s1, read(weights.all)), shut_down, "");
  EXPECT_ERROR(s1.allocate_sparse(unit), shut_down, "");
  EXPECT_ERROR(cache.commit({{0, unit}}).get(), shut_down, "");
  memory.deallocate(raw);
  EXPECT_EQ(dev.stats().reserved_bytes + dev.stats().pinned.reserved_bytes, 0U);
}

} // namespace
} // namespace troupe::testing
