// Engines that allocate and free in their tasks, and programs that run far ahead of their streams.

#include "tests/paging/paging.hpp"

#include <algorithm>

namespace troupe::testing {
namespace {

TEST_P(paging, what_a_task_loads_and_changes_is_saved_though_the_task_had_to_wait) {
  start(4);
  const model absent = on_file("engine", 1);
  const std::string path = file_of(pattern(2));
  buffer loaded;
  s1.run(
      [&](task& t) {
        loaded = absent.all.load(path);
        launch_copy(t, loaded.data(), absent.data.data(), unit);
      },
      write(absent.all));
  absent.all.evict().get();
  EXPECT_TRUE(has_pattern(loaded, 1));
}

TEST_P(paging, tasks_reuse_the_pointers_that_they_free) {
  start(2);
  const region all = dev.make_region("engine");
  const auto forward = [scratch = all.allocator()](task&) {
    for (int turn = 0; turn < 5; ++turn)
      scratch.deallocate(scratch.allocate(unit));
  };
  const backlog held{s1};
  std::vector<mark> tasks(10);
  std::ranges::generate(tasks, [&] { return s1.submit(forward, use(all)); });
  held.release();
  for (const mark& each : tasks)
    each.sync().get();
  settle();
  EXPECT_EQ(all.stats().bytes, 0U);
}

TEST_P(paging, an_access_to_a_region_needs_no_room_for_buffers_that_came_or_went) {
  start(1);
  model swapped = on_file("engine", 1);
  const backlog held{s1};
  const mark before = touch(s1, read(swapped.all));
  swapped.data = {};
  swapped.data = swapped.all.load(file_of(pattern(2)));
  const mark after = touch(s1, read(swapped.all));
  held.release();
  before.sync().get();
  after.sync().get();
  EXPECT_TRUE(has_pattern(swapped.data, 2));
}

TEST_P(paging, activations_leave_room_for_the_weights_of_queued_layers) {
  start(6);
  const region all = dev.make_region("model");
  std::vector<buffer> layers;
  for (const std::size_t units : {1U, 1U, 1U, 1U, 1U, 4U})
    layers.push_back(all.allocate(units * unit));
  for (int pass = 0; pass < 5; ++pass) {
    for (const buffer& weights : layers) {
      buffer activation = s1.async_allocate(unit).get();
      touch(s1, read(weights), overwrite(activation));
    }
  }
  EXPECT_NO_THROW(s1.sync().get());
}

TEST_P(paging, a_command_that_cannot_fit_beside_its_own_buffers_fails_at_once) {
  start(2);
  const model weights = on_file("model", 1);
  buffer large = s1.allocate(2 * unit);
  EXPECT_ERROR(touch(s1, read(weights.data), overwrite(large)).sync().get(), out_of_memory,
               "more than the limit");
}

TEST_P(paging, a_command_fails_if_those_behind_it_hold_its_room) {
  start(2);
  const region all = dev.make_region("model");
  buffer weights = all.allocate(2 * unit);
  buffer in_the_way = s1.allocate(unit);
  const mark parked = touch(s1, write(weights));
  s1.fill(in_the_way, 1);
  in_the_way = {};
  EXPECT_ERROR(s2.run([](task&) {}, read(weights)), dependency_failed, "queued behind it");
  EXPECT_ERROR(parked.sync().get(), out_of_memory, "queued behind it");
}

TEST_P(paging, a_lower_limit_takes_effect_when_a_hold_ends) {
  start(4);
  const region all = dev.make_region("model");
  const buffer weights = all.allocate(3 * unit);
  residency held = all.hold(access_mode::read).get();
  dev.set_limit(unit);
  EXPECT_EQ(all.stats().resident_bytes, weights.size());
  held = {};
  EXPECT_TRUE(eventually([&] { return dev.stats().reserved_bytes <= unit; }));
}

TEST_P(gpu_paging, a_buffer_that_is_first_named_inside_a_capture_gets_its_pages) {
  start(2);
  const region all = dev.make_region("model");
  buffer absent = all.allocate(unit);
  const graph filling = s1.capture({}, [&](task&) { s1.fill(absent, 3); }).get();
  s1.launch(filling);
  EXPECT_EQ(std::ranges::count(s1.download<char>(absent).get(), 3), std::ssize(pattern(0)));
}

} // namespace
} // namespace troupe::testing
