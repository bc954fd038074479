#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"
#include "tests/support/planning.hpp"

namespace troupe::testing {
namespace {

using l2_window = cuda_backend;

TEST_F(l2_window, covers_the_fast_memory_and_ends_with_it) {
  const device gpu = open();
  stream first = gpu.make_stream();
  const stream second = gpu.make_stream();
  EXPECT_EQ(first.set_fast_memory(20 * mib).get(), 20 * mib);
  EXPECT_EQ(second.set_fast_memory(20 * mib).get(), 10 * mib) << "what the first has left";
  EXPECT_EQ(sim::cache_of(0).set_aside_bytes, 30 * mib);
  EXPECT_EQ(gpu.make_stream().set_fast_memory(1).get(), 0);

  void* const planned = plan_for_two_in_turn(second, 10 * mib).begin_run().allocate(mib).data();
  EXPECT_EQ(sim::window_of(second.native()), (sim::cache_window{planned, 10 * mib, 1}));

  first.close().get();
  EXPECT_EQ(sim::cache_of(0).set_aside_bytes, 10 * mib);
  second.set_fast_memory(0).get();
  EXPECT_EQ(sim::window_of(second.native()), sim::cache_window{});
  EXPECT_EQ(sim::cache_of(0).set_aside_bytes, 0);
  EXPECT_EQ(gpu.stats().live_bytes, 0);
}

TEST_F(l2_window, is_not_to_be_had_under_mig) {
  reset_simulator({.cache = {.mode = sim::cache_settings::absent}});
  const device gpu = open();
  EXPECT_EQ(gpu.make_stream().set_fast_memory(mib).get(), 0);
  EXPECT_EQ(gpu.stats().live_bytes, 0);
}

TEST_F(l2_window, follows_a_rebind_and_leaves_the_hosts_streams_clear) {
  const host_stream old_host;
  const host_stream new_host;
  stream own = open().adopt_stream(old_host.native);
  const fast_arena arena{own, mib, {.library_bytes = kib}};
  const memory_plan learnt = plan_for_two_in_turn(own, kib);
  own.rebind(new_host.native).get();
  own.run([](task& t) { EXPECT_EQ(t.library_memory().size(), kib); });
  EXPECT_EQ(sim::window_of(old_host.native), sim::cache_window{});
  EXPECT_EQ(sim::window_of(new_host.native).base, arena.range().data());
  EXPECT_TRUE(arena.holds(learnt.begin_run(own).allocate(kib)));

  own.close().get();
  EXPECT_EQ(sim::window_of(new_host.native), sim::cache_window{});
}

TEST_F(l2_window, follows_a_rebind_to_a_stream_that_has_given_up_its_own) {
  const device gpu = open();
  const host_stream old_host;
  stream own = gpu.adopt_stream(old_host.native);
  const stream target = gpu.make_stream();
  target.set_fast_memory(2 * mib).get();
  target.set_fast_memory(0).get();
  const fast_arena arena{own, mib, {.library_bytes = kib}};
  const memory_plan learnt = plan_for_two_in_turn(own, kib);

  own.rebind(target.native()).get();
  own.run([](task& t) { EXPECT_EQ(t.library_memory().size(), kib); });
  EXPECT_EQ(sim::window_of(old_host.native), sim::cache_window{});
  EXPECT_EQ(sim::window_of(target.native()).base, arena.range().data());
  EXPECT_TRUE(arena.holds(learnt.begin_run(own).allocate(kib)));
  EXPECT_EQ(gpu.stats().fast_bytes, mib);

  own.set_fast_memory(0).get();
  EXPECT_EQ(gpu.stats().fast_bytes, 0);
}

TEST_F(l2_window, is_given_up_in_a_rebind_to_a_stream_that_has_its_own) {
  const device gpu = open();
  const host_stream old_host;
  stream own = gpu.adopt_stream(old_host.native);
  const stream target = gpu.make_stream();
  const fast_arena residents{target, 2 * mib};
  ASSERT_EQ(own.set_fast_memory(mib).get(), mib);

  own.rebind(target.native()).get();
  EXPECT_EQ(sim::window_of(old_host.native), sim::cache_window{});
  EXPECT_EQ(sim::window_of(target.native()).base, residents.range().data());
  EXPECT_EQ(gpu.stats().fast_bytes, 2 * mib);
  EXPECT_EQ(sim::cache_of(0).set_aside_bytes, 2 * mib);
}

TEST_F(l2_window, what_a_rebind_gave_up_is_not_planned_anew_under_a_live_buffer) {
  const device gpu = open();
  const buffer backing = gpu.allocate(mib);
  const stream target = gpu.make_stream();
  const fast_arena residents{target, mib};
  stream own = gpu.make_stream();
  own.set_fast_memory(gpu.wrap(backing.data(), mib)).get();
  const buffer output = plan_for_two_in_turn(own, kib).begin_run().allocate(kib);
  ASSERT_EQ(output.data(), backing.data());

  own.rebind(target.native()).get();
  EXPECT_ERROR(own.set_fast_memory(gpu.wrap(backing.data(), mib)).get(), would_block, "still hold");
}

TEST_F(l2_window, repeating_the_request_after_a_rebind_changes_nothing) {
  const host_stream host;
  stream own = open().make_stream();
  ASSERT_EQ(own.set_fast_memory(mib).get(), mib);
  const buffer output = plan_for_two_in_turn(own, kib).begin_run().allocate(kib);

  own.rebind(host.native).get();
  EXPECT_EQ(own.set_fast_memory(mib).get(), mib);
  EXPECT_EQ(sim::window_of(host.native).base, output.data());
  own.close().get();
}

TEST_F(l2_window, a_late_rebind_leaves_the_old_streams_next_user_alone) {
  const device gpu = open();
  const host_stream host;
  stream own = gpu.adopt_stream(host.native);
  const fast_arena moving{own, mib};
  const memory_plan learnt = plan_for_two_in_turn(own, kib);
  const stream target = gpu.make_stream();
  const gate may_leave;
  const gate may_arrive;
  own.submit([may_leave](task&) { may_leave.wait(); });
  target.submit([may_arrive](task&) { may_arrive.wait(); });

  own.rebind(target.native());
  stream again = gpu.adopt_stream(host.native);
  EXPECT_FALSE(moving.holds(learnt.begin_run(again).allocate(kib)));
  may_leave.open();
  const fast_arena fresh{again, 2 * mib};
  may_arrive.open();
  own.sync().get();
  gpu.make_stream().set_fast_memory(kib).get(); // Comes after the move's calls to the driver.

  EXPECT_EQ(sim::window_of(host.native).base, fresh.range().data());
  EXPECT_EQ(sim::window_of(target.native()).base, moving.range().data());
  EXPECT_EQ(again.stats().fast_bytes, 2 * mib);
  again.close().get();
}

TEST_F(l2_window, follows_a_chain_of_rebinds_without_waiting_for_another_streams_capture) {
  const device gpu = open();
  const host_stream second;
  const host_stream third;
  stream own = gpu.make_stream();
  const fast_arena arena{own, mib};
  const gate begun;
  const gate moved;
  const stream other = gpu.make_stream();
  const future<graph> captured = other.capture({}, [begun, moved](task&) {
    begun.open();
    moved.wait();
  });
  begun.wait();

  own.rebind(second.native);
  const future<void> arrived = own.rebind(third.native);
  own.run([](task&) {});
  EXPECT_EQ(own.stats().fast_bytes, mib);
  moved.open();
  arrived.wait();
  EXPECT_EQ(sim::window_of(second.native), sim::cache_window{});
  EXPECT_EQ(sim::window_of(third.native).base, arena.range().data());
  own.close().get();
}

TEST_F(l2_window, a_slot_carries_the_hosts_launches_to_its_next_owner) {
  const host_stream host;
  const device gpu = open();
  stream own = gpu.adopt_stream(host.native);
  {
    const stream other = gpu.make_stream();
    const fast_arena arena{own, kib};
    const stream_plan plan = plan_for_two_in_turn(own, kib);
    buffer out = own.allocate(kib);
    const hold held{own};
    await_issue(own);

    planned_run run = plan.begin_run();
    buffer first = run.allocate(kib);
    host.fill(first.data(), 1, kib);
    host.copy(out.data(), first.data(), kib);
    first = {};
    buffer second = run.allocate(kib);
    EXPECT_TRUE(arena.holds(second));
    other.fill(second, 2);
    await_issue(other);
    held.release();
    EXPECT_EQ(contents(other, out), bytes(kib, 1));
  }
  own.close().get();
}

TEST_F(l2_window, a_graph_gets_none_of_it) {
  const stream own = open().make_stream();
  const fast_arena arena{own, mib, {.library_bytes = kib}};
  const stream_plan plan = plan_for_two_in_turn(own, kib);
  const auto body = [&](task& t) {
    EXPECT_TRUE(t.library_memory().empty());
    const buffer scratch = plan.begin_run().allocate(kib);
    EXPECT_FALSE(arena.holds(scratch));
    launch_fill(t, scratch.data(), 1, kib);
  };
  own.launch(own.capture({}, body).get()).sync().get();
}

} // namespace
} // namespace troupe::testing
