#include "tests/conformance/conformance.hpp"

#include <thread>

namespace troupe::testing {
namespace {

/// A stream resource that reports its life.
struct probe {
  int uses = 0;
  void* bound_to = nullptr;
  std::shared_ptr<std::atomic<int>> destroyed;
};

} // namespace
} // namespace troupe::testing

template <>
struct troupe::resource_traits<troupe::testing::probe> {
  static testing::probe create(task&) { return {}; }
  static void bind(testing::probe& made, void* native) { made.bound_to = native; }
  static void destroy(testing::probe& doomed) noexcept {
    ++*doomed.destroyed;
    doomed.destroyed->notify_all();
  }
};

namespace troupe::testing {
namespace {

TEST_P(conformance, a_task_gets_its_views_and_runs_on_the_streams_thread) {
  buffer data = s1.allocate(8 * sizeof(float));
  s1.submit(
        [&, caller = std::this_thread::get_id()](task& t, view<float> part) {
          EXPECT_NE(std::this_thread::get_id(), caller);
          EXPECT_EQ(t.place(), dev.place());
          EXPECT_EQ(t.native_stream() != nullptr, asynchronous());
          EXPECT_EQ(part.data(), static_cast<float*>(data.data()) + 2);
          EXPECT_EQ(part.size(), 6U);
        },
        write<float>(data, {2}))
      .sync()
      .get();
}

TEST_P(conformance, accesses_may_be_listed_at_run_time) {
  const hold held{s1};
  std::array parts{filled(s1, kib, 1), s1.allocate(kib)};
  const std::vector<access> accesses{read(parts[0]), overwrite(parts[1])};
  s2.submit([accesses](task& t) { launch_copy(t, accesses[1].data(), accesses[0].data(), kib); },
            accesses);
  held.release();
  EXPECT_EQ(contents(s1, parts[1]), bytes(kib, 1));
}

TEST_P(conformance, a_move_only_closure_lives_until_the_device_has_finished) {
  const gate started;
  const gate finish;
  auto token = std::make_unique<std::shared_ptr<int>>(std::make_shared<int>());
  const std::weak_ptr<int> watched = *token;
  const mark done = s1.submit([token = std::move(token), started, finish](task& t) {
    started.open();
    launch_wait(t, finish);
  });
  if (runs_ahead()) { // The body has returned once the next one runs.
    const gate next;
    s1.submit([next](task&) { next.open(); });
    next.wait();
  }
  started.wait();
  EXPECT_FALSE(watched.expired());
  finish.open();
  done.sync().get();
  EXPECT_TRUE(watched.expired());
}

TEST_P(conformance, device_temporaries_are_queued_and_host_ones_freed_at_once) {
  start({.release_threshold = mib});
  s1.submit([](task& t) {
    EXPECT_EQ(t.temporary(0), nullptr);
    launch_fill(t, t.temporary(kib), 1, kib);
  });
  s1.sync().get();
  EXPECT_EQ(dev.stats().live_bytes, 0U);
  EXPECT_EQ(dev.stats().pending_blocks, asynchronous() ? 1U : 0U);
  dev.drain().get();
  EXPECT_EQ(dev.stats().pending_blocks, 0U);
}

TEST_P(conformance, queued_tasks_share_one_temporarys_memory) {
  const hold held{s1};
  const gate last_issued;
  for (int count = 0; count < 50; ++count)
    s1.submit([](task& t) { launch_fill(t, t.temporary(4 * mib), 1, kib); });
  s1.submit([last_issued](task&) { last_issued.open(); });
  if (runs_ahead())
    last_issued.wait();
  held.release();
  s1.sync().get();
  EXPECT_EQ(dev.stats().peak_reserved_bytes, 4 * mib);
}

TEST_P(conformance, a_task_may_allocate_submit_and_drop) {
  future<bytes> seen;
  s1.submit([&](task&) { seen = s2.download<std::uint8_t>(filled(dev.make_stream(), kib, 2)); })
      .sync()
      .get();
  EXPECT_EQ(seen.get(), bytes(kib, 2));
}

TEST_P(conformance, waiting_inside_a_task_or_a_continuation_throws_instead_of_hanging) {
  EXPECT_ERROR(s1.submit([&](task&) { s1.sync().get(); }).sync().get(), task_failed,
               "must not wait");
  const hold held{s2};
  const gate checked;
  s1.sync().then([&, checked](future<void>) {
    EXPECT_ERROR(s2.sync().get(), would_block, "must not wait");
    checked.open();
  });
  checked.wait();
}

TEST_P(conformance, a_resource_is_made_once_for_each_stream_and_destroyed_with_it) {
  const auto destroyed = std::make_shared<std::atomic<int>>(0);
  const auto use_it = [destroyed](int expected_uses) {
    return [destroyed, expected_uses](task& t) {
      auto& own = t.resource<probe>();
      own.destroyed = destroyed;
      EXPECT_EQ(++own.uses, expected_uses);
      EXPECT_EQ(own.bound_to, t.native_stream());
    };
  };
  s1.submit(use_it(1));
  s1.submit(use_it(2));
  s2.submit(use_it(1));
  dev.sync().get();
  EXPECT_EQ(*destroyed, 0);
  s1 = {};
  destroyed->wait(0);
  EXPECT_EQ(*destroyed, 1);
  rt->shutdown();
  EXPECT_EQ(*destroyed, 2);
}

} // namespace
} // namespace troupe::testing
