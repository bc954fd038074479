// What a plan learns and when it plans again. The conformance suite checks that reuse is safe.

#include "tests/support/expect.hpp"
#include "tests/support/gate.hpp"
#include "tests/support/planning.hpp"

#include <thread>

namespace troupe::testing {
namespace {

class planning : public ::testing::Test {
protected:
  static constexpr std::size_t slot = 4 * kib;

  /// A chain of layers, each of which makes its output and drops its input.
  static auto chain(std::size_t bytes, int layers = 6) {
    return [=](planned_run& run) {
      buffer input;
      for (int layer = 0; layer < layers; ++layer)
        input = run.allocate(bytes);
    };
  }

  runtime rt;
  device cpu = rt.device("cpu");
  stream work = cpu.make_stream();
  fast_arena arena{work, 2 * slot};
  stream_plan plan{work};
};

TEST_F(planning, the_first_run_is_recorded_and_later_ones_share_bytes_over_time) {
  EXPECT_EQ(plan.stats().hit_rate(), 0);
  EXPECT_EQ(play(plan, chain(slot)), 0);
  for (int again = 0; again < 3; ++again)
    EXPECT_EQ(play(plan, chain(slot)), 6 * slot);
  const plan_stats seen = plan.stats();
  EXPECT_EQ(seen.runs, 4);
  EXPECT_EQ(seen.layouts, 1);
  EXPECT_EQ(seen.hit_rate(), 0.75);
}

TEST_F(planning, the_most_used_bytes_are_favoured_as_that_changes) {
  for (const std::size_t busiest : {1U, 2U, 0U}) {
    for (const bool learnt : {false, true}) {
      play(plan, [&](planned_run& run) {
        const std::array blocks{run.allocate(2 * slot), run.allocate(2 * slot),
                                run.allocate(2 * slot - 1)};
        for (int use = 0; use < 3; ++use)
          work.download(blocks.at(busiest)).get();
        EXPECT_EQ(arena.holds(blocks.at(busiest)), learnt);
      });
    }
  }
}

TEST_F(planning, a_block_that_outgrows_its_slot_goes_to_the_heap) {
  play(plan, chain(slot, 2));
  play(plan, [&](planned_run& run) {
    const buffer larger = run.allocate(slot + 1);
    const buffer smaller = run.allocate(slot / 2);
    const buffer unknown = run.allocate(1);
    EXPECT_FALSE(arena.holds(larger));
    EXPECT_TRUE(arena.holds(smaller));
    EXPECT_EQ(smaller.size(), slot / 2);
    EXPECT_EQ(smaller.stream(), work);
    EXPECT_FALSE(arena.holds(unknown));
  });
  EXPECT_EQ(plan.stats().outgrown_bytes, slot + 1);
}

TEST_F(planning, a_block_that_outlives_its_lifetime_keeps_its_slot) {
  play(plan, chain(slot, 3));
  play(plan, [&](planned_run& run) {
    const std::array blocks{run.allocate(slot), run.allocate(slot), run.allocate(slot)};
    EXPECT_TRUE(arena.holds(blocks[0]));
    EXPECT_TRUE(arena.holds(blocks[1]));
    EXPECT_FALSE(arena.holds(blocks[2]));
  });
  EXPECT_EQ(plan.stats().blocked_bytes, slot);
}

TEST_F(planning, an_output_stays_good_after_its_run) {
  play(plan, chain(2 * slot, 1));
  buffer output = plan.begin_run().allocate(2 * slot);
  EXPECT_TRUE(arena.holds(output));
  work.fill(output, 3);
  work.sync().get();
  EXPECT_EQ(play(plan, chain(2 * slot, 1)), 0);
  EXPECT_EQ(work.download<char>(output).get(), std::vector<char>(2 * slot, 3));
}

TEST_F(planning, a_block_that_always_lives_into_the_next_run_is_left_out) {
  buffer state;
  const auto step = [&](planned_run& run) {
    chain(slot)(run);
    state = run.allocate(2 * slot);
  };
  for (int warming = 0; warming < 3; ++warming)
    play(plan, step);
  const std::uint64_t layouts = plan.stats().layouts;
  for (int again = 0; again < 3; ++again)
    EXPECT_EQ(play(plan, step), 6 * slot);
  EXPECT_EQ(plan.stats().layouts, layouts);
}

TEST_F(planning, blocks_under_queued_cpu_work_get_slots_of_their_own) {
  const auto pipelined = [&](planned_run& run) {
    const gate submitted;
    work.submit([submitted](task&) { submitted.wait(); });
    for (int layer = 0; layer < 2; ++layer) {
      buffer block = run.allocate(slot);
      work.fill(block, 1);
    }
    submitted.open();
    work.sync().get();
  };
  play(plan, pipelined);
  EXPECT_EQ(play(plan, pipelined), 2 * slot);
}

TEST_F(planning, each_size_of_input_gets_its_own_layout) {
  // Every other block of the large run fits, and all of the small one.
  play(plan, chain(2 * slot));
  EXPECT_EQ(play(plan, chain(slot)), 3 * slot);
  for (int again = 0; again < 3; ++again) {
    EXPECT_EQ(play(plan, chain(slot)), 6 * slot);
    EXPECT_EQ(play(plan, chain(2 * slot)), 6 * slot);
    EXPECT_EQ(play(plan, chain(slot - 300)), 6 * (slot - 300));
  }
  EXPECT_EQ(plan.stats().layouts, 2);
}

TEST_F(planning, a_workload_that_never_settles_gets_few_searches) {
  work.set_fast_memory(mib).get();
  for (std::size_t round = 1; round <= 320; ++round)
    play(plan, chain(round * 256, 1));
  EXPECT_THAT(plan.stats().layouts, ::testing::AllOf(::testing::Gt(32), ::testing::Le(32 + 20)));
}

TEST_F(planning, plans_share_a_streams_fast_memory_one_run_at_a_time) {
  const stream_plan other{work};
  play(plan, chain(slot));
  play(other, chain(2 * slot, 1));
  play(plan, [&](planned_run&) {
    EXPECT_EQ(play(plan, chain(slot)), 0);
    EXPECT_EQ(play(other, chain(2 * slot, 1)), 0);
  });
  EXPECT_EQ(play(other, chain(2 * slot, 1)), 2 * slot);
  planned_run ended = plan.begin_run();
  ended.end();
  EXPECT_EQ(play(plan, chain(slot)), 6 * slot);
  EXPECT_EQ(plan.stats().unplanned_runs, 1);
}

TEST_F(planning, threads_may_run_a_plan_while_its_memory_changes) {
  const auto serve = [&](char own) {
    for (int round = 0; round < 200; ++round) {
      planned_run run = plan.begin_run();
      const buffer block = run.allocate(slot);
      const std::span<char> bytes{static_cast<char*>(block.data()), slot};
      std::ranges::fill(bytes, own);
      run = {};
      std::this_thread::yield();
      ASSERT_EQ(std::ranges::count(bytes, own), slot);
    }
  };
  const std::jthread first{serve, 1};
  const std::jthread second{serve, 2};
  for (std::size_t round = 0; round < 20; ++round)
    EXPECT_EQ(work.set_fast_memory(2 * slot + round).get(), 2 * slot + round);
}

TEST_F(planning, the_librarys_share_is_not_planned) {
  const fast_arena shared{work, 2 * slot, {.library_bytes = 1}};
  play(plan, chain(slot));
  EXPECT_EQ(play(plan, chain(slot)), 3 * slot);

  // A new share counts even if the size stays, and the same request again changes nothing.
  work.set_fast_memory(2 * slot, {.library_bytes = slot}).get();
  work.set_fast_memory(2 * slot).get();
  play(plan, chain(slot));
  const void* address = plan.begin_run().allocate(slot).base();
  work.set_fast_memory(2 * slot).get();
  EXPECT_EQ(plan.begin_run().allocate(slot).base(), address);
  EXPECT_EQ(play(plan, chain(slot)), 6 * slot);
}

TEST_F(planning, memory_that_is_not_aligned_is_used_from_its_first_whole_granule) {
  const buffer backing = work.allocate(2 * slot);
  auto* const start = static_cast<std::byte*>(backing.data());
  work.set_fast_memory(cpu.wrap(start + 64, slot + 256), {.library_bytes = 64}).get();
  play(plan, chain(slot, 1));
  EXPECT_EQ(plan.begin_run().allocate(slot).data(), start + 256);
  work.run([&](task& t) { EXPECT_EQ(t.library_memory().data(), start + 256 + slot); });

  work.set_fast_memory(cpu.wrap(start + 1, 100), {.library_bytes = 100}).get();
  EXPECT_EQ(play(plan, chain(1, 1)) + play(plan, chain(1, 1)), 0);
}

TEST_F(planning, owned_memory_keeps_to_the_devices_limit) {
  std::string logged;
  const runtime small{{.limit = 4 * mib, .log_sink = [&](log_level, auto line) { logged = line; }}};
  const stream own = small.device("cpu").make_stream();
  EXPECT_EQ(own.set_fast_memory(3 * mib).get(), 3 * mib);
  EXPECT_EQ(own.set_fast_memory(4 * mib).get(), 4 * mib) << "the old memory goes first";
  EXPECT_EQ(own.set_fast_memory(SIZE_MAX).get(), 0);
  EXPECT_THAT(logged, ::testing::HasSubstr("main memory serves"));
  EXPECT_EQ(own.device().stats().fast_bytes, 0);
}

TEST_F(planning, mistakes_are_named) {
  EXPECT_ERROR(work.set_fast_memory(10, {.library_bytes = 11}), invalid_argument, "out of 10");
  EXPECT_ERROR(work.set_fast_memory(buffer{}), invalid_argument, "empty");
  EXPECT_ERROR(work.set_fast_memory(cpu.allocate_pinned(1)), invalid_argument, "(pinned)");
  EXPECT_ERROR(work.set_fast_memory(plan.begin_run().allocate(1)), invalid_argument, "planned run");
  EXPECT_ERROR(cpu.make_memory_plan({.time_limit = std::chrono::seconds{-1}}), invalid_argument,
               "negative");
  EXPECT_ERROR(memory_plan{}.begin_run(work), invalid_argument, "empty");
  EXPECT_ERROR(runtime{}.device().make_memory_plan().begin_run(work), invalid_argument, "another");
  EXPECT_ERROR(planned_run{}.allocate(1), invalid_argument, "has ended");
  EXPECT_ERROR(plan.begin_run().allocate(SIZE_MAX), out_of_memory, "");
  EXPECT_EQ(work.stats().fast_bytes, 2 * slot);
}

} // namespace
} // namespace troupe::testing
