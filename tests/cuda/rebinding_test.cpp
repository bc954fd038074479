// Pointing a handle at another stream, and what moves with it.

#include "tests/cuda/host_stream.hpp"
#include "tests/cuda/probe.hpp"

#include <stdexcept>

namespace troupe::testing {
namespace {

/// One that keeps a pointer to another, as a wrapper keeps a library's handle.
struct probe_user {
  explicit probe_user(task& t) : used(&t.resource<probe>()) {}
  const probe* used;
};

/// One that only its first stream suits.
struct stream_bound {
  void* created_on = nullptr;
};

} // namespace
} // namespace troupe::testing

template <>
struct troupe::resource_traits<troupe::testing::stream_bound> {
  static testing::stream_bound create(task& t) { return {t.native_stream()}; }

  static void bind(testing::stream_bound& made, void* native_stream) {
    if (made.created_on != native_stream)
      throw std::runtime_error{"not my stream"};
  }
};

namespace troupe::testing {
namespace {

using rebinding = with_probes;

TEST_F(rebinding, one_user_moves_to_another_stream_while_the_other_stays) {
  const device gpu = open();
  const host_stream first;
  const host_stream second;
  stream p = gpu.adopt_stream(first.native);
  stream q = gpu.adopt_stream(first.native);
  const gate running;
  const gate moved;
  q.submit([running, moved](task& t) {
    const probe& own = t.resource<probe>();
    running.open();
    moved.wait();
    EXPECT_EQ(own.bound_to, t.native_stream());
  });
  running.wait();

  const future<void> first_is_free = p.rebind(second.native);
  EXPECT_EQ(probe_of(p).bound_to, second.native);
  moved.open();
  EXPECT_EQ(probe_of(q).bound_to, first.native);
  p.close().get();
  EXPECT_EQ(probe::destroyed, 1);
  EXPECT_FALSE(first_is_free.ready());
  q.close().get();
  first_is_free.wait();
  EXPECT_EQ(probe::made, 2);
  EXPECT_EQ(probe::destroyed, 2);
  EXPECT_EQ(sim::calls("cudaStreamDestroy"), 0U);
}

TEST_F(rebinding, the_only_user_takes_its_resources_and_workspace_along) {
  const device gpu = open();
  const host_stream first;
  const host_stream second;
  stream only = gpu.adopt_stream(first.native);
  const auto scribble = [](task& t) {
    t.resource<probe>();
    launch_fill(t, t.workspace(mib), 1, mib);
  };
  sim::hold(first.native);
  only.run(scribble);
  EXPECT_TRUE(only.rebind(first.native).ready());

  future<void> first_is_free = only.rebind(second.native);
  const mark later = only.run(scribble);
  EXPECT_EQ(probe_of(only).bound_to, second.native);
  EXPECT_FALSE(later.finished());
  sim::release(first.native);
  first_is_free.get();
  EXPECT_EQ(probe::made, 1);
  EXPECT_EQ(probe::destroyed, 0);
  EXPECT_EQ(only.stats().workspace_bytes, mib);
  EXPECT_EQ(gpu.stats().live_bytes, mib);
  only.close().get();
  EXPECT_EQ(probe::destroyed, 1);
}

TEST_F(rebinding, a_full_stream_can_be_left_and_joined) {
  const device gpu = open("cuda:0", {.max_backlog = 1});
  stream mover = gpu.make_stream();
  const stream target = gpu.make_stream();
  const std::array held{hold{mover}, hold{target}};
  mover.rebind(target.native());
  EXPECT_EQ(mover, target);
}

TEST_F(rebinding, a_stream_that_has_resources_keeps_those) {
  const device gpu = open();
  const host_stream first;
  stream mover = gpu.adopt_stream(first.native);
  const stream resident = gpu.make_stream();
  probe_of(mover);
  const int residents = probe_of(resident).number;
  EXPECT_ERROR(mover.rebind(cudaStreamPerThread), invalid_argument, "per-thread");
  EXPECT_EQ(mover.native(), first.native);

  mover.rebind(resident.native()).get();
  EXPECT_EQ(mover, resident);
  EXPECT_EQ(probe_of(mover).number, residents);
  EXPECT_EQ(probe::destroyed, 1);
}

TEST_F(rebinding, is_refused_inside_the_new_streams_capture_and_nothing_is_lost) {
  const device gpu = open();
  stream mover = gpu.make_stream();
  const int number = probe_of(mover).number;
  const auto try_to_join = [&](task& t) {
    EXPECT_ERROR(mover.rebind(t.native_stream()), not_supported, "capture");
  };
  const stream target = gpu.make_stream();
  target.capture({}, try_to_join).get();
  EXPECT_EQ(probe_of(mover).number, number);
}

TEST_F(rebinding, a_resource_moves_only_with_those_that_it_was_built_on) {
  const device gpu = open();
  stream mover = gpu.make_stream();
  const auto uses_the_streams_probe = [](task& t) {
    EXPECT_EQ(t.resource<probe_user>().used, &t.resource<probe>());
  };
  mover.run(uses_the_streams_probe);
  const host_stream host;
  mover.rebind(host.native).get();
  mover.sync().get();
  EXPECT_EQ(mover.stats().resources, 2U);

  const stream resident = gpu.make_stream();
  probe_of(resident);
  mover.rebind(resident.native()).get();
  mover.run(uses_the_streams_probe);
}

TEST_F(rebinding, a_resource_that_cannot_be_bound_does_not_hold_back_the_others) {
  const device gpu = open();
  stream mover = gpu.make_stream();
  mover.run([](task& t) { t.resource<stream_bound>(); });
  const int number = probe_of(mover).number;
  mover.set_fast_memory(mib).get();

  const stream target = gpu.make_stream();
  mover.rebind(target.native()).get();
  EXPECT_EQ(probe_of(mover).number, number);
  EXPECT_EQ(mover.stats().fast_bytes, mib);
  mover.run([](task& t) { EXPECT_EQ(t.resource<stream_bound>().created_on, t.native_stream()); });
}

} // namespace
} // namespace troupe::testing
