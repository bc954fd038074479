#include "tests/conformance/conformance.hpp"
#include "tests/support/planning.hpp"

#include <deque>

namespace troupe::testing {
namespace {

constexpr std::size_t slot = 4 * kib;

TEST_P(conformance, owned_fast_memory_is_resized_or_else_main_memory_serves) {
  const bool has_some = !asynchronous() || dev.properties().fast_memory_bytes != 0;
  const stream_plan plan{s1};
  const auto workload = [&](planned_run& run) {
    buffer block = run.allocate(2 * slot);
    s1.fill(block, 7);
    EXPECT_EQ(contents(s1, block), bytes(2 * slot, 7));
  };
  for (const std::size_t size : {2 * slot, slot, 4 * slot, std::size_t{0}}) {
    const std::size_t granted = s1.set_fast_memory(size).get();
    EXPECT_EQ(granted, has_some ? size : 0);
    EXPECT_EQ(s1.stats().fast_bytes, granted);
    EXPECT_EQ(dev.stats().fast_bytes, granted);
    EXPECT_EQ(play(plan, workload), 0) << "the layout for another size was kept";
    EXPECT_EQ(play(plan, workload), granted >= 2 * slot ? 2 * slot : 0);
  }
  settle();
  EXPECT_EQ(dev.stats().live_bytes, 0);
}

TEST_P(conformance, a_slot_passes_on_behind_its_own_streams_queued_work) {
  const fast_arena arena{s1, slot};
  const stream_plan plan = plan_for_two_in_turn(s1, slot);
  const hold held{s1};
  planned_run run = plan.begin_run();
  buffer first = run.allocate(slot);
  ASSERT_TRUE(arena.holds(first));
  s1.fill(first, 1);
  future<bytes> seen = s1.download<std::uint8_t>(first);
  first = {};

  // The host could touch a CPU block at once.
  buffer second = run.allocate(slot);
  EXPECT_EQ(arena.holds(second), asynchronous());
  const mark overwritten = s2.fill(use(second), 2);
  if (!asynchronous())
    s2.sync().get();
  EXPECT_EQ(overwritten.finished(), !asynchronous());
  held.release();
  EXPECT_EQ(seen.get(), bytes(slot, 1));
}

TEST_P(conformance, a_slot_is_blocked_while_another_stream_reads_its_last_block) {
  const fast_arena arena{s1, slot};
  const stream_plan plan = plan_for_two_in_turn(s1, slot);
  const hold held{s2};
  future<bytes> seen;
  play(plan, [&](planned_run& run) {
    buffer first = run.allocate(slot);
    s1.fill(first, 1);
    seen = s2.download<std::uint8_t>(first);
    first = {};
    buffer second = run.allocate(slot);
    EXPECT_FALSE(arena.holds(second));
    s1.fill(second, 2);
  });
  s1.sync().get();
  held.release();
  EXPECT_EQ(seen.get(), bytes(slot, 1));
  EXPECT_EQ(plan.stats().blocked_bytes, slot);
}

TEST_P(conformance, a_task_reuses_its_own_slots_at_once) {
  const fast_arena arena{s1, slot};
  const stream_plan plan{s1};
  buffer out = s1.allocate(3 * slot);
  const auto infer = [&](task& t, view<std::byte> to) {
    planned_run run = plan.begin_run();
    for (std::uint8_t step = 0; step < 3; ++step) {
      const buffer scratch = run.allocate(slot);
      launch_fill(t, scratch.data(), step, slot);
      launch_copy(t, to.data() + step * slot, scratch.data(), slot);
    }
  };
  s1.run(infer, overwrite(out));
  plan.sync().get();
  s1.submit(infer, overwrite(out));
  s1.submit(infer, overwrite(out));
  const bytes result = contents(s1, out);
  EXPECT_THAT((bytes{result[0], result[slot], result[2 * slot]}), ::testing::ElementsAre(0, 1, 2));
  EXPECT_EQ(plan.stats().fast_bytes, 6 * slot);
}

TEST_P(conformance, a_task_gets_no_slot_that_a_later_command_will_read) {
  const fast_arena arena{s1, slot};
  const stream_plan plan = plan_for_two_in_turn(s1, slot);
  planned_run run = plan.begin_run();
  buffer first = run.allocate(slot);
  s1.fill(first, 1);
  const gate dropped;
  s1.submit([&, dropped](task& t) {
    dropped.wait();
    launch_fill(t, run.allocate(slot).data(), 2, slot);
  });
  future<bytes> seen = s1.download<std::uint8_t>(first);
  first = {};
  dropped.open();
  EXPECT_EQ(seen.get(), bytes(slot, 1));
}

TEST_P(conformance, the_callers_fast_memory_is_released_once_after_its_last_reader) {
  const buffer backing = s1.allocate(slot);
  std::atomic<int> releases = 0;
  const gate released;
  const auto lend = [&] {
    return dev.wrap(backing.data(), slot, [&releases, released] {
      ++releases;
      released.open();
    });
  };
  s1.set_fast_memory(lend()).get();
  const stream_plan plan = plan_for_two_in_turn(s1, slot);
  buffer output = plan.begin_run().allocate(slot);
  ASSERT_EQ(output.data(), backing.data());
  s1.fill(output, 9);

  // The same bytes cannot be planned anew under a live buffer, nor under its queued reader.
  EXPECT_ERROR(s1.set_fast_memory(dev.wrap(backing.data(), slot)).get(), would_block, "still hold");
  EXPECT_EQ(s1.stats().fast_bytes, 0);
  const hold held{s2};
  future<bytes> seen = s2.download<std::uint8_t>(output);
  output = {};
  EXPECT_ERROR(s1.set_fast_memory(dev.wrap(backing.data(), slot)).get(), would_block, "still hold");
  EXPECT_EQ(releases, 0);

  held.release();
  EXPECT_EQ(seen.get(), bytes(slot, 9));
  released.wait();
  stop();
  EXPECT_EQ(releases, 1);
}

TEST_P(conformance, a_change_of_fast_memory_waits_for_the_librarys_work) {
  const fast_arena arena{s1, 4 * slot, {.library_bytes = slot}};
  buffer out = s1.allocate(slot);
  const hold held{s1};
  s1.submit(
      [&](task& t, view<std::byte> to) {
        EXPECT_EQ(t.library_memory().data(), arena.range().data() + 3 * slot);
        EXPECT_EQ(t.library_memory().size(), slot);
        launch_fill(t, t.library_memory().data(), 5, slot);
        launch_copy(t, to.data(), t.library_memory().data(), slot);
      },
      overwrite(out));
  future<std::size_t> changed = s1.set_fast_memory(0);
  s1.submit([](task& t) { EXPECT_TRUE(t.library_memory().empty()); });
  flush();
  EXPECT_EQ(dev.stats().live_bytes, 5 * slot);
  held.release();
  EXPECT_EQ(changed.get(), 0);
  EXPECT_EQ(contents(s1, out), bytes(slot, 5));
}

TEST_P(conformance, plans_runs_and_their_buffers_outlive_the_runtime) {
  s1.set_fast_memory(slot).get();
  const stream_plan plan = plan_for_two_in_turn(s1, slot);
  planned_run run = plan.begin_run();
  buffer kept = run.allocate(slot);
  s1.fill(kept, 1);
  stop();
  EXPECT_EQ(kept.data(), nullptr);
  EXPECT_ERROR(run.allocate(slot), shut_down, "");
  EXPECT_ERROR(plan.sync().get(), shut_down, "");
}

// Each run strays from a pattern in sizes, lifetimes and streams, so plans are often wrong.
TEST_P(conformance, planned_blocks_keep_their_bytes_whatever_the_workload_does) {
  std::mt19937_64 random = seeded_random();
  const auto rarely = [&] { return random() % 8 == 0; };
  const fast_arena arena{s1, 6 * slot};
  const stream_plan plan{s1, {.time_limit = {}}};
  std::deque<std::pair<buffer, std::uint8_t>> live;
  std::vector<std::pair<future<bytes>, bytes>> checks;

  for (int round = 0; round < 12; ++round) {
    {
      const hold held{round % 2 == 0 ? s1 : s2};
      play(plan, [&](planned_run& run) {
        for (std::size_t step = 0; step < 8; ++step) {
          const std::size_t size = rarely() ? 1 + random() % (3 * slot) : (1 + step % 3) * 1500;
          auto& [made, value] = live.emplace_back(run.allocate(size), random() % 256);
          (rarely() ? s2 : s1).fill(made, value);
          for (const std::size_t keep = rarely() ? 4 : 1; live.size() > keep; live.pop_front()) {
            const auto& [oldest, expected] = live.front();
            checks.emplace_back((rarely() ? s2 : s1).download<std::uint8_t>(oldest),
                                bytes(oldest.size(), expected));
          }
        }
      });
    }
    if (round % 3 == 0)
      settle();
  }
  for (auto& [seen, expected] : checks)
    EXPECT_EQ(seen.get(), expected);
  EXPECT_GT(plan.stats().fast_bytes, 0);
}

} // namespace
} // namespace troupe::testing
