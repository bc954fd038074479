// Holds, for code that troupe does not see.

#include "tests/paging/paging.hpp"

#include <cstring>

namespace troupe::testing {
namespace {

TEST_P(paging, a_hold_keeps_a_region_until_its_last_copy_goes) {
  start(1);
  const model weights = on_file("model", 1);
  const model next = on_file("next", 2);
  residency first = weights.all.hold(access_mode::read).get();
  residency copy = first;
  EXPECT_TRUE(copy && weights.resident());
  EXPECT_EQ(weights.all.evict().get(), 0U);
  EXPECT_FALSE(s1.try_allocate(unit));

  const mark parked = touch(s2, read(next.data));
  first = {};
  flush();
  EXPECT_FALSE(parked.finished());
  EXPECT_TRUE(has_pattern(weights.data, 1));
  copy = {};
  parked.sync().get();
  EXPECT_FALSE(weights.resident());
}

TEST_P(paging, a_hold_whose_future_is_dropped_keeps_nothing) {
  start(1);
  const model weights = on_file("model", 1);
  (void)weights.all.hold();
  weights.all.hold().wait();
  EXPECT_TRUE(has_pattern(on_file("next", 2).data, 2));
}

TEST_P(paging, a_hold_does_not_wait_for_commands) {
  start(1);
  model weights = changed("model", 1);
  const busy writer{s2, write(weights.data)};
  EXPECT_TRUE(weights.all.hold().get());
  EXPECT_FALSE(weights.data.idle().ready());
}

TEST_P(paging, what_is_written_through_a_held_pointer_is_saved) {
  start(1);
  const model weights = on_file("model", 1);
  {
    const residency held = weights.all.hold().get();
    s1.run([&](task& t) { launch_fill(t, weights.data.data(), 7, kib); }).sync().get();
  }
  EXPECT_EQ(weights.all.evict().get(), unit);
  bytes expected = pattern(1);
  std::memset(expected.data(), 7, kib);
  EXPECT_EQ(contents(s1, weights.data), expected);
}

TEST_P(paging, a_hold_to_read_saves_nothing_and_one_to_overwrite_loads_nothing) {
  start(1);
  const model weights = on_file("model", 1);
  weights.all.hold(access_mode::read).get();
  EXPECT_EQ(weights.all.evict().get(), unit);
  EXPECT_EQ(weights.all.stats().saved_bytes, 0U);
  weights.all.hold(access_mode::overwrite).get();
  EXPECT_EQ(weights.all.evict().get(), unit);
  EXPECT_EQ(weights.all.stats().loaded_bytes, unit);
  EXPECT_EQ(weights.all.stats().saved_bytes, unit);
}

TEST_P(paging, only_a_hold_to_overwrite_takes_lost_contents) {
  start(1);
  const model scratch = changed("scratch", 1, {.on_eviction = eviction::discard});
  scratch.all.evict().get();
  EXPECT_ERROR(scratch.all.hold().get(), contents_lost, "scratch");
  EXPECT_ERROR(scratch.all.hold(access_mode::read).get(), contents_lost, "scratch");
  const residency held = scratch.all.hold(access_mode::overwrite).get();
  s1.run([&](task& t) { launch_fill(t, scratch.data.data(), 7, unit); });
  EXPECT_EQ(contents(s1, scratch.data), bytes(unit, 7));
}

TEST_P(paging, a_held_region_gives_new_buffers_their_memory_at_once) {
  start(2);
  const model other = changed("other", 1);
  const region all = dev.make_region("model");
  residency held = all.hold().get();
  const buffer zeros = all.allocate(unit);
  const buffer loaded = all.load(file_of(pattern(2)));
  EXPECT_EQ(all.stats().resident_bytes, 2 * unit);
  EXPECT_EQ(other.all.stats().saved_bytes, unit);
  EXPECT_ERROR(all.allocate(unit), out_of_memory, "model");
  EXPECT_TRUE(eventually([&] { return all.stats().bytes == 2 * unit; }));

  s1.run([&](task& t) { launch_copy(t, zeros.data(), loaded.data(), unit); }).sync().get();
  held = {};
  EXPECT_EQ(all.evict().get(), 2 * unit);
  EXPECT_TRUE(has_pattern(zeros, 2));
  EXPECT_TRUE(has_pattern(other.data, 1));
}

TEST_P(paging, a_held_region_with_no_room_for_a_new_buffer_throws_and_does_not_wait) {
  start(2);
  const buffer in_the_way = s1.allocate(2 * unit);
  const region all = dev.make_region("model");
  const residency held = all.hold().get();
  EXPECT_ERROR(all.allocate(unit), out_of_memory, "model");
}

TEST_P(gpu_paging, a_record_needs_a_hold_which_lasts_until_its_launches_have_finished) {
  start(1);
  model weights = changed("model", 1);
  const model next = on_file("next", 2);
  EXPECT_ERROR(s2.record(read(weights.data)), invalid_argument, "model");
  EXPECT_ERROR(s2.record(read(weights.all)), invalid_argument, "model");

  residency held = weights.all.hold().get();
  s2.record(write(weights.data));
  const gate launched;
  s2.run([&](task& t) {
    launch_wait(t, launched);
    launch_fill(t, weights.data.data(), 7, unit);
  });
  held = {};
  const mark parked = touch(s3, read(next.data));
  flush();
  EXPECT_FALSE(parked.finished());
  launched.open();
  parked.sync().get();
  EXPECT_EQ(contents(s1, weights.data), bytes(unit, 7));
}

TEST_P(gpu_paging, recording_a_graph_needs_a_hold_too) {
  start(2);
  const model weights = changed("model", 1);
  buffer out = s1.allocate(unit);
  const graph step = s1.capture({}, copy_bytes, read(weights.data), overwrite(out)).get();
  EXPECT_ERROR(s2.record(step), invalid_argument, "model");
  const residency held = weights.all.hold().get();
  EXPECT_NO_THROW(s2.record(step));
}

} // namespace
} // namespace troupe::testing
