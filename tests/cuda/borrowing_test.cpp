// What a stream does without an actor of its own: allocating, fences, and a caller's `run`.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"
#include "tests/support/gate.hpp"

#include <sched.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

namespace troupe::testing {
namespace {

std::set<std::filesystem::path> all_threads() {
  return {std::filesystem::directory_iterator{"/proc/self/task"}, {}};
}

class borrowing : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    gpu = rt.emplace(config{.shortcut = true}).device("cuda:0");
  }

  [[nodiscard]] int threads_called(std::string_view wanted) const {
    int count = 0;
    for (const auto& thread : all_threads()) {
      std::string name;
      std::ifstream{thread / "comm"} >> name;
      count += name == wanted && !earlier_threads.contains(thread) ? 1 : 0;
    }
    return count;
  }

  const std::set<std::filesystem::path> earlier_threads = all_threads(); // Some may be ending.
  device gpu;
};

TEST_F(borrowing, streams_that_only_allocate_start_no_thread) {
  const std::array<host_stream, 32> hosts;
  std::vector<stream> streams;
  std::vector<buffer> kept;
  for (const host_stream& each : hosts) {
    EXPECT_TRUE(streams.emplace_back(gpu.make_stream()).allocate(kib));
    kept.push_back(streams.emplace_back(gpu.adopt_stream(each.native)).allocate(kib));
  }
  for (std::size_t owned = 0; owned < streams.size(); owned += 2)
    streams[owned].close().get();
  EXPECT_EQ(threads_called("troupe-stream") + threads_called("troupe-watcher"), 0);
  rt->shutdown();
}

TEST_F(borrowing, fences_share_their_watchers_and_start_no_streams_actor) {
  const std::array<host_stream, 64> hosts;
  std::vector<stream> streams;
  for (const host_stream& each : hosts) {
    EXPECT_TRUE(streams.emplace_back(gpu.adopt_stream(each.native)).allocate(kib));
    streams.back().sync().get();
  }
  EXPECT_EQ(threads_called("troupe-stream"), 0);
  EXPECT_LE(threads_called("troupe-watcher"), 10);
  rt->shutdown();
}

TEST_F(borrowing, a_held_stream_keeps_no_watcher_from_the_others) {
  const std::array<host_stream, 8> hosts;
  std::vector<future<void>> held;
  for (const host_stream& each : hosts) {
    sim::hold(each.native);
    held.push_back(gpu.adopt_stream(each.native).sync());
  }
  for (auto each = hosts.rbegin(); each != hosts.rend(); ++each, held.pop_back()) {
    EXPECT_FALSE(held.back().ready());
    sim::release(each->native);
    held.back().get();
  }
  rt->shutdown();
}

TEST_F(borrowing, a_drop_and_a_sync_do_not_wait_for_the_driver_to_record_their_fence) {
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  buffer data = adopted.allocate(kib);
  sim::hold_calls("cudaEventRecord");
  data = {};
  future<void> synced = adopted.sync();
  sim::await_calls("cudaEventRecord", 1);
  sim::release_calls("cudaEventRecord");
  synced.get();
  adopted.close().get();
}

TEST_F(borrowing, an_allocation_does_not_use_a_stream_that_a_shutdown_has_destroyed) {
  const stream s = gpu.make_stream();
  buffer data = s.allocate(kib);
  s.record(write(data));

  // A shutdown waits for continuations after it has closed the streams.
  const gate begun;
  const gate end;
  const gate task_ends;
  s.submit([task_ends](task&) { task_ends.wait(); }).sync().then([=](const future<void>&) {
    begun.open();
    end.wait();
  });
  task_ends.open();
  begun.wait();
  const std::jthread stopper{[&] { rt->shutdown(); }};
  sim::await_calls("cudaStreamDestroy", 1);
  EXPECT_ERROR((void)s.allocate(kib), shut_down, "shut down");
  end.open();
}

TEST_F(borrowing, a_run_on_an_idle_stream_needs_no_actor) {
  const stream s = gpu.make_stream();
  buffer data = s.allocate(kib);
  for (int round = 0; round < 200; ++round)
    s.run([](task& t, view<std::byte> to) { launch_fill(t, to.data(), 1, kib); }, overwrite(data));
  s.sync().get();
  EXPECT_EQ(threads_called("troupe-stream"), 0);
  EXPECT_EQ(sim::calls("cudaEventRecord"), 200U);
}

TEST_F(borrowing, a_read_of_another_streams_launch_needs_no_actor) {
  const host_stream first;
  const host_stream second;
  const stream producer = gpu.adopt_stream(first.native);
  const stream consumer = gpu.adopt_stream(second.native);
  const buffer source = producer.allocate(kib);
  const buffer copied = consumer.allocate(kib);
  sim::hold(first.native);
  first.fill(source.data(), 7, kib);
  consumer.record(read(source));
  second.copy(copied.data(), source.data(), kib);
  EXPECT_EQ(sim::calls("cudaStreamWaitEvent"), 1U);
  EXPECT_EQ(threads_called("troupe-stream"), 0);
  sim::release(first.native);
  EXPECT_EQ(contents(consumer, copied), bytes(kib, 7));
  rt->shutdown();
}

TEST_F(borrowing, a_run_keeps_to_the_bound_on_pending_events) {
  const stream s = gpu.make_stream();
  sim::hold(s.native());
  const std::jthread runner{[&] {
    for (int round = 0; round < 100; ++round)
      s.run([](task&) {});
  }};
  while (s.stats().unfinished_commands < 55)
    std::this_thread::yield();
  EXPECT_EQ(sim::calls("cudaEventRecord"), 54U);
  sim::release(s.native());
}

TEST_F(borrowing, a_run_that_changes_the_device_still_gets_its_event) {
  const stream s = gpu.make_stream();
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  s.run([](task&) { cudaSetDevice(1); }).sync().get();
  EXPECT_EQ(sim::in_use(0).events, 1U);
  EXPECT_EQ(sim::in_use(1).events, 0U);
  int current = -1;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 1);
}

TEST_F(borrowing, a_run_with_no_event_to_be_had_does_not_wait_for_the_device) {
  const stream s = gpu.make_stream();
  sim::hold(s.native());
  for (const int after : {0, 1, 2}) // The caller's attempt, and the two of the stream's actor.
    sim::fail_call("cudaEventCreateWithFlags", cudaErrorMemoryAllocation, after);
  buffer data = s.allocate(kib);
  const mark filled = s.run([&](task& t) { launch_fill(t, data.data(), 1, kib); }, write(data));
  sim::await_calls("cudaStreamSynchronize", 1);
  EXPECT_FALSE(filled.finished());
  sim::release(s.native());
  filled.sync().get();
}

TEST_F(borrowing, runs_tasks_and_fences_from_many_threads_take_turns) {
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  int unguarded = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int count = 0; count < 4; ++count)
      threads.emplace_back([&] {
        for (int round = 0; round < 100; ++round) {
          adopted.run([&](task&) { ++unguarded; });
          (void)adopted.sync();
          adopted.submit([&](task&) { ++unguarded; });
        }
      });
  }
  adopted.sync().get();
  EXPECT_EQ(unguarded, 800);
  adopted.close().get();
}

TEST_F(borrowing, with_the_shortcut_off_a_run_asks_the_actor) {
  const stream s = rt.emplace(config{.shortcut = false}).device("cuda:0").make_stream();
  s.run([](task&) {});
  EXPECT_EQ(threads_called("troupe-stream"), 1);
}

TEST_F(borrowing, an_actor_takes_nothing_over_from_the_thread_that_starts_it) {
  const stream s = gpu.make_stream();
  const auto setup = [] {
    cpu_set_t processors{};
    sigset_t blocked{};
    sched_getaffinity(0, sizeof processors, &processors);
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    return std::pair{CPU_COUNT(&processors), sigismember(&blocked, SIGUSR1)};
  };
  std::pair<int, int> seen;
  std::thread{[&] {
    cpu_set_t one{};
    sigset_t all{};
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    sigfillset(&all);
    sched_setaffinity(0, sizeof one, &one);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    s.submit([&](task&) { seen = setup(); }).sync().get();
  }}.join();
  EXPECT_EQ(seen, setup());
}

} // namespace
} // namespace troupe::testing
