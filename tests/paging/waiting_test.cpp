// Commands and requests that wait for room.

#include "tests/paging/paging.hpp"

#include <atomic>
#include <latch>
#include <thread>

namespace troupe::testing {
namespace {

TEST_P(paging, commands_wait_for_room_and_run_at_the_old_addresses) {
  start(2);
  const model from = changed("from", 1);
  model to = changed("to", 2);
  const auto third = [](std::size_t index) { return range{index * kib, kib}; };
  graph step;
  if (!on_cpu())
    step = s3.capture({}, copy_bytes, read(from.data, third(2)), use(to.data, third(2))).get();
  const auto at_old_addresses = [old_from = from.data.data(), old_to = to.data.data()](
                                    task& t, view<const std::byte> in, view<std::byte> out) {
    EXPECT_TRUE(in.data() == old_from && out.data() == old_to);
    launch_copy(t, old_to, old_from, kib);
  };
  from.all.evict().get();
  to.all.evict().get();
  buffer in_the_way = s1.allocate(unit);
  from.all.restore().get();

  const mark late = touch(s1, {.deadline = std::chrono::steady_clock::now() + 5ms}, read(from.data),
                          read(to.data));
  EXPECT_ERROR(late.sync().get(), timed_out, "");
  std::vector marks{s1.submit(at_old_addresses, read(from.data), use(to.data)),
                    s2.copy(use(to.data, third(1)), read(from.data, third(1)))};
  if (step)
    marks.push_back(s3.launch(step));
  flush();
  for (const mark& each : marks)
    EXPECT_FALSE(each.finished());

  in_the_way = {};
  bytes expected = pattern(2);
  std::ranges::copy(pattern(1, marks.size() * kib), expected.begin());
  EXPECT_EQ(contents(s1, to.data), expected);
}

TEST_P(paging, a_restore_a_hold_and_a_parked_task_can_time_out_or_be_stopped) {
  start(1);
  const model weights = on_file("model", 1);
  buffer in_the_way = s1.allocate(unit);
  EXPECT_ERROR(weights.all.restore({.timeout = 0s}).get(), timed_out, "model");
  EXPECT_ERROR(weights.all.restore({.timeout = 1ms}).get(), timed_out, "model");
  EXPECT_ERROR(weights.all.hold({.timeout = 1ms}).get(), timed_out, "model");

  std::stop_source source;
  const std::stop_token token = source.get_token();
  future<void> restored = weights.all.restore({.stop = &token});
  future<residency> held = weights.all.hold({.stop = &token});
  const mark parked = touch(s2, {.stop = &token}, read(weights.data));
  flush();
  source.request_stop();
  EXPECT_ERROR(restored.get(), cancelled, "");
  EXPECT_ERROR(held.get(), cancelled, "");
  EXPECT_ERROR(parked.sync().get(), cancelled, "");

  in_the_way = {};
  EXPECT_TRUE(has_pattern(weights.data, 1));
  EXPECT_EQ(weights.all.evict().get(), unit);
}

TEST_P(paging, what_could_never_fit_fails_at_once_and_evicts_nothing) {
  start(2);
  const model idle = changed("idle", 1);
  const region large = dev.make_region("large");
  const buffer one = large.allocate(unit);
  const buffer two = large.allocate(2 * unit);
  const buffer three = large.allocate(2 * unit + 1);
  EXPECT_ERROR(touch(s1, read(three)).sync().get(), out_of_memory, "large");
  EXPECT_ERROR(touch(s1, read(one), read(two)).sync().get(), out_of_memory, "large");
  EXPECT_ERROR(touch(s1, read(idle.data), read(two)).sync().get(), out_of_memory, "");
  EXPECT_ERROR(touch(s1, read(large)).sync().get(), out_of_memory, "large");
  EXPECT_ERROR(large.restore().get(), out_of_memory, "large");
  EXPECT_ERROR(large.hold().get(), out_of_memory, "large");
  EXPECT_ERROR(s1.async_allocate(3 * unit).get(), out_of_memory, "");
  EXPECT_EQ(dev.stats().paging.evictions, 0U);
  EXPECT_NO_THROW(touch(s1, read(two), read(two)).sync().get());
}

TEST_P(paging, a_parked_command_pins_none_of_its_buffers) {
  start(2);
  const model first = changed("first", 1);
  const model second = on_file("second", 2);
  buffer in_the_way = s1.allocate(unit);
  const mark parked = touch(s2, read(first.data), read(second.data));
  flush();
  buffer urgent = s1.async_allocate(unit, {.priority = 1}).get();
  EXPECT_FALSE(parked.finished() || first.resident());
  urgent = {};
  in_the_way = {};
  parked.sync().get();
  EXPECT_TRUE(has_pattern(first.data, 1));
}

TEST_P(paging, commands_that_each_need_all_the_room_take_turns) {
  start(2);
  const std::array models{on_file("a", 0), on_file("b", 1), on_file("c", 2)};
  const std::array streams{s1, s2, s3};
  for (std::size_t turn = 0; turn < 30; ++turn)
    touch(streams[turn % 3], read(models[turn % 3].data), read(models[(turn + 1) % 3].data));
  EXPECT_NO_THROW(dev.sync().get());
}

TEST_P(paging, many_parked_streams_hold_up_no_other) {
  start(2);
  const model resident = changed("resident", 1);
  const model absent = on_file("absent", 2);
  const residency kept = resident.all.hold(access_mode::read).get();
  buffer in_the_way = s1.allocate(unit);
  std::vector<mark> parked;
  while (parked.size() < 16)
    parked.push_back(touch(dev.make_stream(), read(absent.data)));
  flush();
  EXPECT_TRUE(has_pattern(resident.data, 1));
  EXPECT_TRUE(std::ranges::none_of(parked, &mark::finished));
  in_the_way = {};
  for (const mark& each : parked)
    each.sync().get();
  EXPECT_EQ(absent.all.stats().loaded_bytes, unit);
}

TEST_P(paging, a_command_leaves_the_room_to_its_producer_on_another_stream) {
  start(2);
  const model early = on_file("early", 1);
  const model late = on_file("late", 2);
  buffer between = s1.allocate(unit);
  const backlog slow{s2};
  s2.copy(between, early.data);
  const mark consumer = touch(s3, read(between), read(late.data));
  flush();
  EXPECT_FALSE(consumer.finished());
  slow.release();
  consumer.sync().get();
  EXPECT_TRUE(has_pattern(between, 1));
}

TEST_P(paging, of_two_tasks_that_ask_for_a_temporary_at_worst_one_fails) {
  start(3);
  const model idle = on_file("idle", 0);
  idle.all.restore().get();
  const std::array inputs{on_file("first", 1), on_file("second", 2)};
  std::latch running{2};
  const auto body = [&](task& t, view<const std::byte> in) {
    running.arrive_and_wait();
    launch_copy(t, t.temporary(unit), in.data(), unit);
  };
  int failures = 0;
  for (const mark& each :
       {s1.submit(body, read(inputs[0].data)), s2.submit(body, read(inputs[1].data))}) {
    const future<void> done = each.sync();
    done.wait();
    failures += done.error() != nullptr ? 1 : 0;
  }
  EXPECT_LE(failures, 1);
  EXPECT_TRUE(has_pattern(inputs[0].data, 1));
}

TEST_P(paging, a_running_command_keeps_its_pages_until_the_device_has_finished) {
  start(1);
  const model first = changed("first", 1);
  const model second = on_file("second", 2);
  const busy user{s2, read(first.data)};
  const mark parked = touch(s3, read(second.data));
  flush();
  EXPECT_TRUE(first.resident());
  EXPECT_FALSE(parked.finished());
  user.release();
  parked.sync().get();
  EXPECT_FALSE(first.resident());
}

TEST_P(paging, a_waiting_request_evicts_as_soon_as_a_region_is_idle) {
  start(2);
  const model idle = changed("idle", 1);
  const model used = changed("used", 2);
  const busy user{s2, read(used.data)};
  future<buffer> request = s3.async_allocate(2 * unit);
  flush();
  EXPECT_FALSE(request.ready());
  user.release();
  EXPECT_TRUE(request.get());
  EXPECT_TRUE(has_pattern(idle.data, 1));
  EXPECT_TRUE(has_pattern(used.data, 2));
}

TEST_P(paging, allocate_drops_only_what_is_clean_and_idle) {
  start(3, {.host_limit = 0});
  const model dirty = changed("dirty", 1);
  const model used = on_file("used", 2);
  const model clean = on_file("clean", 3, {.priority = 5});
  clean.all.restore().get();
  const busy user{s2, read(used.data)};
  const file_calls::stall writes{"pwrite"};

  const buffer first = s1.allocate(unit);
  EXPECT_FALSE(clean.resident());
  EXPECT_ERROR(s1.allocate(unit), would_block, "");
  EXPECT_FALSE(s1.try_allocate(unit));
  EXPECT_TRUE(dirty.resident() && used.resident());
}

TEST_P(paging, regions_take_the_idle_cache_and_never_an_ordinary_buffer) {
  start(3);
  const buffer ordinary = filled(s2, unit, 7);
  const void* const address = ordinary.data();
  filled(s3, 2 * unit, 0xff).idle().get();
  const model first = changed("first", 1);
  const model second = changed("second", 2);
  EXPECT_EQ(dev.stats().paging.evictions, 0U);
  const model third = changed("third", 3);
  EXPECT_EQ(ordinary.data(), address);
  EXPECT_EQ(contents(s1, ordinary), bytes(unit, 7));
}

TEST_P(paging, a_lower_limit_fails_the_parked_command_that_no_longer_fits_and_a_higher_serves) {
  start(3);
  dev.set_limit(2 * unit);
  const region all = dev.make_region("model");
  const buffer weights = all.allocate(2 * unit);
  const buffer in_the_way = s1.allocate(unit);
  const mark doomed = touch(s2, read(weights));
  flush();
  dev.set_limit(unit);
  EXPECT_ERROR(doomed.sync().get(), out_of_memory, "model");

  dev.set_limit(2 * unit);
  const mark parked = touch(s2, read(weights));
  flush();
  dev.set_limit(3 * unit);
  EXPECT_NO_THROW(parked.sync().get());
}

TEST_P(paging, a_region_that_is_never_idle_yields) {
  start(1);
  const model popular = on_file("popular", 1);
  const model rare = on_file("rare", 2);
  const auto begin = [&](const stream& on, const gate& until) {
    const gate begun;
    mark done = on.submit(
        [=](task& t, auto) {
          begun.open();
          launch_wait(t, until);
        },
        read(popular.data));
    for (int tries = 0; tries < 8 && !begun.is_open(); ++tries)
      flush();
    return done;
  };

  // Each command begins before the last one ends, for as long as troupe lets it.
  popular.all.restore().get();
  gate last;
  mark running = begin(s1, last);
  const mark starved = touch(s3, read(rare.data));
  for (int round = 0; round < 1000 && !starved.finished(); ++round) {
    const gate next;
    const mark successor = begin(round % 2 == 0 ? s2 : s1, next);
    std::exchange(last, next).open();
    std::exchange(running, successor).sync().get();
  }
  EXPECT_TRUE(starved.finished());
  last.open();
}

TEST_P(paging, sixteen_clients_share_eight_models_with_room_for_two) {
  start(3, {.host_limit = 2 * unit});
  std::vector<model> models;
  models.reserve(8);
  for (unsigned seed = 0; seed < 8; ++seed)
    models.push_back(seed % 2 == 0 ? on_file("loaded", seed) : changed("saved", seed));
  const buffer outputs = s1.async_allocate(unit).get();

  std::mt19937_64 seeds = seeded_random();
  std::vector<std::jthread> clients;
  clients.reserve(16);
  for (std::size_t client = 0; client < 16; ++client) {
    clients.emplace_back([&, client, random = std::minstd_rand(seeds())]() mutable {
      const stream own = dev.make_stream();
      const range slot{client * kib, kib};
      for (int request = 0; request < 8; ++request) {
        const auto chosen = static_cast<unsigned>(random() % models.size());
        own.submit(copy_bytes, read(models[chosen].data, {0, kib}), use(outputs, slot));
        EXPECT_NO_THROW(
            EXPECT_EQ(own.download(use<std::uint8_t>(outputs, slot)).get(), pattern(chosen, kib)));
      }
    });
  }
  clients.clear();
  EXPECT_NO_THROW(dev.sync().get());
  EXPECT_EQ(dev.stats().paging.saved_bytes, 4 * unit);
}

} // namespace
} // namespace troupe::testing
