// Which buffers are evicted, and how few.

#include "tests/paging/paging.hpp"

namespace troupe::testing {
namespace {

void use_in_turn(const stream& on, std::initializer_list<const model*> models) {
  for (const model* each : models)
    touch(on, read(each->data)).sync().get();
}

std::vector<buffer> layers_of(const region& all, const std::string& path, std::size_t count) {
  std::vector<buffer> layers;
  while (layers.size() < count)
    layers.push_back(all.load(path));
  return layers;
}

void run_pass(const stream& on, const std::vector<buffer>& layers, bool queued) {
  for (const buffer& layer : layers) {
    const mark done = touch(on, read(layer));
    if (!queued)
      done.sync().get();
  }
  on.sync().get();
}

TEST_P(paging, a_lower_priority_goes_first_though_it_is_recent_and_queued) {
  start(2);
  const model high = on_file("high", 1, {.priority = 1});
  const model low = on_file("low", 2, {.priority = -1});
  const model next = on_file("next", 3);
  use_in_turn(s1, {&high, &low});
  const backlog waiting{s2};
  touch(s2, read(low.data));
  use_in_turn(s1, {&next});
  EXPECT_EQ(dev.evictions().at(0).region, "low");
}

TEST_P(paging, the_furthest_use_in_the_queues_goes_first) {
  for (const bool queued : {true, false}) {
    start(2);
    const model soon = on_file("soon", 1);
    const model later = on_file("later", 2);
    const model next = on_file("next", 3);
    use_in_turn(s1, {&soon, &later});
    const backlog waiting{s2};
    touch(s2, read(soon.data));
    if (queued)
      touch(s2, read(later.data));
    use_in_turn(s1, {&next});
    EXPECT_EQ(dev.evictions().at(0).region, "later");
  }
}

TEST_P(paging, with_empty_queues_the_least_recently_used_region_goes) {
  start(3);
  const std::array all{on_file("a", 0), on_file("b", 1), on_file("c", 2), on_file("d", 3)};
  use_in_turn(s1, {&all[0], &all[1], &all[2], &all[0], &all[3]});
  ASSERT_EQ(dev.evictions().size(), 1U);
  EXPECT_EQ(dev.evictions()[0].region, "b");
}

TEST_P(paging, a_loop_over_30_layers_with_room_for_27_loads_at_most_4_a_pass) {
  for (const bool queued : {false, true}) {
    start(27);
    const region all = dev.make_region("model");
    const std::vector<buffer> layers = layers_of(all, file_of(pattern(1)), 30);
    run_pass(s1, layers, queued);
    const std::uint64_t warm = all.stats().loaded_bytes;
    constexpr std::size_t passes = 10;
    for (std::size_t pass = 0; pass < passes; ++pass)
      run_pass(s1, layers, queued);
    EXPECT_LE((all.stats().loaded_bytes - warm) / unit, 4 * passes) << "queued: " << queued;
    EXPECT_EQ(all.stats().saved_bytes, 0U);
  }
}

TEST_P(paging, switching_models_moves_only_what_does_not_fit) {
  start(6);
  const std::string path = file_of(pattern(1));
  const std::array models{dev.make_region("first"), dev.make_region("second")};
  const std::array layers{layers_of(models[0], path, 4), layers_of(models[1], path, 4)};
  for (std::size_t turn = 0; turn < 6; ++turn) {
    const std::uint64_t before = dev.stats().paging.loaded_bytes;
    touch(s1, read(models.at(turn % 2))).sync().get();
    EXPECT_EQ(dev.stats().paging.loaded_bytes - before, (turn < 2 ? 4 : 2) * unit);
  }
}

TEST_P(paging, a_working_set_that_fits_moves_no_byte_after_warming_up) {
  start(3);
  const model cold = changed("cold", 1);
  const model weights = on_file("weights", 2);
  model state = changed("state", 3);
  const auto step = [&](const stream& on) {
    buffer scratch = s1.async_allocate(unit).get();
    on.copy(scratch, weights.data);
    on.copy(state.data, scratch);
  };
  step(s1);
  settle();

  const paging_stats warm = dev.stats().paging;
  const auto expect_nothing_moved = [&](const char* how) {
    const paging_stats after = dev.stats().paging;
    EXPECT_EQ(after.loaded_bytes, warm.loaded_bytes) << how;
    EXPECT_EQ(after.saved_bytes, warm.saved_bytes) << how;
    EXPECT_EQ(after.evictions, warm.evictions) << how;
  };
  for (int round = 0; round < 20; ++round) {
    step(round % 2 == 0 ? s1 : s2);
    settle();
  }
  expect_nothing_moved("a step at a time");
  for (int round = 0; round < 20; ++round)
    step(s1);
  settle();
  expect_nothing_moved("with each step's scratch still pending at the next");
}

} // namespace
} // namespace troupe::testing
