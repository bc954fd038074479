// Streams that the host owns: adopting, finding and closing them.

#include "tests/cuda/host_stream.hpp"
#include "tests/cuda/probe.hpp"

#include <atomic>
#include <thread>

namespace troupe::testing {
namespace {

using adoption = with_probes;

TEST_F(adoption, adopting_twice_gives_one_counted_stream_with_one_set_of_resources) {
  const device gpu = open();
  const host_stream host;
  stream first = gpu.adopt_stream(host.native);
  stream second = gpu.adopt_stream(host.native);
  EXPECT_EQ(first, second);
  EXPECT_EQ(first.native(), host.native);
  EXPECT_EQ(first.stats().users, 2U);
  EXPECT_EQ(probe_of(first).number, probe_of(second).number);

  const future<void> released = first.close();
  EXPECT_FALSE(first);
  EXPECT_EQ(probe_of(second).number, 1);
  EXPECT_EQ(second.stats().users, 1U);
  EXPECT_FALSE(released.ready());
  second.close().get();
  released.wait();
  EXPECT_EQ(probe::destroyed, 1);
  EXPECT_EQ(sim::calls("cudaStreamDestroy"), 0U);
}

TEST_F(adoption, a_stream_is_found_by_its_native_one_while_it_is_open) {
  const device gpu = open();
  const host_stream host;
  const stream made = gpu.make_stream();
  EXPECT_EQ(gpu.find_stream(made.native()), made);
  EXPECT_EQ(gpu.adopt_stream(made.native()), made);
  EXPECT_FALSE(gpu.find_stream(host.native));

  stream adopted = gpu.adopt_stream(host.native);
  EXPECT_EQ(gpu.find_stream(host.native), adopted);
  EXPECT_FALSE(rt->device("cuda:1").find_stream(host.native));
  adopted.close().get();
  EXPECT_FALSE(gpu.find_stream(host.native));
}

TEST_F(adoption, the_legacy_stream_is_one_stream_under_both_its_names) {
  const device gpu = open();
  const stream legacy = gpu.adopt_stream(nullptr);
  EXPECT_EQ(gpu.adopt_stream(cudaStreamLegacy), legacy);
  EXPECT_EQ(contents(gpu.make_stream(), filled(legacy, kib, 3)), bytes(kib, 3));

  const stream others = rt->device("cuda:1").adopt_stream(nullptr);
  EXPECT_EQ(contents(others, filled(others, kib, 4)), bytes(kib, 4));
}

TEST_F(adoption, what_cannot_be_adopted_is_refused_with_the_reason) {
  const device gpu = open();
  const host_stream elsewhere{cudaStreamNonBlocking, 1};
  EXPECT_ERROR(gpu.adopt_stream(cudaStreamPerThread), invalid_argument, "per-thread");
  EXPECT_ERROR(gpu.adopt_stream(elsewhere.native), invalid_argument,
               "it belongs to another device");
  EXPECT_ERROR(rt->device("cpu").adopt_stream(nullptr), not_supported, "no native streams");
}

TEST_F(adoption, a_green_contexts_stream_belongs_to_its_own_device_alone) {
  const device gpu = open();
  const host_stream green;
  const host_stream separate;
  sim::set_context(green.native, sim::context_kind::green);
  sim::set_context(separate.native, sim::context_kind::separate);
  EXPECT_ERROR(gpu.adopt_stream(separate.native), invalid_argument, "another");
  EXPECT_ERROR(rt->device("cuda:1").adopt_stream(green.native), invalid_argument, "another");

  stream adopted = gpu.adopt_stream(green.native);
  EXPECT_EQ(contents(gpu.make_stream(), filled(adopted, kib, 6)), bytes(kib, 6));
  adopted.close().get();
}

TEST_F(adoption, a_stream_that_is_capturing_is_the_same_stream_afterwards) {
  const device gpu = open();
  const host_stream host;
  cudaStreamBeginCapture(host.native, cudaStreamCaptureModeGlobal);
  stream during = gpu.adopt_stream(host.native);
  cudaGraph_t unspoilt = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(host.native, &unspoilt), cudaSuccess);
  cudaGraphDestroy(unspoilt);

  EXPECT_EQ(gpu.adopt_stream(host.native), during);
  EXPECT_EQ(contents(during, filled(during, kib, 4)), bytes(kib, 4));
  during.close().get();
}

TEST_F(adoption, a_new_stream_with_a_recycled_handle_is_another_stream) {
  const device gpu = open();
  const gate finish;
  std::optional<host_stream> host{std::in_place};
  void* const handle = host->native;
  stream old = gpu.adopt_stream(handle);
  buffer data = old.allocate(4 * mib);
  void* const address = data.data();
  old.submit([finish](task& t) { launch_wait(t, finish); });
  const mark written = old.fill(data, 1);
  data = {};
  old.close().get();

  host.emplace();
  EXPECT_EQ(host->native, handle);
  stream fresh = gpu.adopt_stream(handle);
  data = filled(fresh, 4 * mib, 2);
  EXPECT_NE(data.data(), address);
  fresh.sync().get();
  EXPECT_FALSE(written.finished());
  finish.open();
  written.sync().get();
  EXPECT_EQ(contents(fresh, data), bytes(4 * mib, 2));
  fresh.close().get();
}

TEST_F(adoption, a_buffer_may_outlive_the_native_stream_that_it_was_used_on) {
  const device gpu = open();
  buffer data;
  {
    const host_stream host;
    stream adopted = gpu.adopt_stream(host.native);
    data = adopted.allocate(kib);
    sim::pause();
    host.fill(data.data(), 7, kib);
    adopted.close().get();
  }
  const stream reader = gpu.make_stream();
  future<bytes> seen = reader.download<std::uint8_t>(data);
  await_issue(reader);
  sim::resume();
  EXPECT_EQ(seen.get(), bytes(kib, 7));
}

TEST_F(adoption, many_threads_may_adopt_run_and_let_go_at_once) {
  const device gpu = open();
  const host_stream host;
  stream original = gpu.adopt_stream(host.native);
  const auto clone_and_run = [&](std::uint8_t value) {
    for (int round = 0; round < 20; ++round) {
      const stream clone = gpu.adopt_stream(host.native);
      buffer out = clone.allocate(kib);
      clone.run(
          [value](task& t, view<std::byte> to) {
            t.resource<probe>();
            launch_fill(t, t.workspace(kib), value, kib);
            launch_copy(t, to.data(), t.workspace(kib), kib);
          },
          overwrite(out));
      EXPECT_EQ(contents(clone, out), bytes(kib, value));
    }
  };
  const auto race = [&] {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (std::uint8_t value = 0; value < 8; ++value)
      threads.emplace_back(clone_and_run, value);
  };
  race();
  original.close().get();
  EXPECT_EQ(probe::made, 1);
  EXPECT_EQ(probe::destroyed, 1);

  race(); // Now the stream closes whenever its count falls to zero, and opens again.
  rt->shutdown();
  EXPECT_EQ(probe::destroyed, probe::made);
}

TEST_F(adoption, an_adopted_stream_can_be_the_default_one) {
  const device gpu = open();
  const host_stream host;
  gpu.set_default_stream(gpu.adopt_stream(host.native));
  const buffer data = gpu.allocate(kib);
  EXPECT_EQ(data.stream().native(), host.native);
  host.fill(data.data(), 5, kib);
  EXPECT_EQ(contents(gpu.make_stream(), data), bytes(kib, 5));

  future<void> released = data.stream().close();
  EXPECT_FALSE(released.ready());
  gpu.set_default_stream({});
  released.get();
  EXPECT_NE(gpu.default_stream().native(), host.native);
}

TEST_F(adoption, a_new_user_comes_after_the_commands_of_one_that_has_gone) {
  const device gpu = open();
  const host_stream host;
  const gate go;
  int last_to_run = 0;
  gpu.adopt_stream(host.native).submit([&, go](task&) {
    go.wait();
    last_to_run = 1;
  });
  stream again = gpu.adopt_stream(host.native);
  const mark second = again.submit([&](task&) { last_to_run = 2; });
  EXPECT_EQ(contents(gpu.make_stream(), filled(gpu.make_stream(), kib, 1)), bytes(kib, 1));
  go.open();
  again.close().get();
  gpu.sync().get();
  EXPECT_EQ(last_to_run, 2);
}

TEST_F(adoption, each_new_user_of_a_busy_stream_waits_only_for_the_last) {
  const device gpu = open();
  const host_stream host;
  constexpr std::size_t users = 20;
  const auto before = sim::calls("cudaStreamWaitEvent");
  sim::hold(host.native);
  for (std::size_t user = 0; user < users; ++user)
    gpu.adopt_stream(host.native).run([](task&) {});
  EXPECT_LE(sim::calls("cudaStreamWaitEvent") - before, users);
  sim::release(host.native);
  gpu.sync().get();
}

TEST_F(adoption, a_sync_may_meet_a_stream_that_is_being_adopted) {
  const device gpu = open();
  const std::array<host_stream, 50> hosts;
  {
    const std::jthread syncer{[&](const std::stop_token& stop) {
      while (!stop.stop_requested())
        gpu.sync().get();
    }};
    std::vector<stream> kept;
    for (const host_stream& each : hosts)
      EXPECT_TRUE(kept.emplace_back(gpu.adopt_stream(each.native)));
  }
  rt->shutdown();
}

TEST_F(adoption, an_idle_stream_may_be_destroyed_as_soon_as_its_last_handle_has_gone) {
  const device gpu = open();
  for (int round = 0; round < 50; ++round) {
    const host_stream host;
    const stream adopted = gpu.adopt_stream(host.native);
    const buffer data = adopted.allocate(kib);
    host.fill(data.data(), 1, kib);
  }
  EXPECT_NO_THROW(gpu.sync().get());
}

TEST_F(adoption, a_direct_use_does_not_pass_to_the_stream_that_takes_a_closed_ones_place) {
  const device gpu = open();
  const stream reader = gpu.make_stream();
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  const buffer data = adopted.allocate(kib);
  host.fill(data.data(), 1, kib);
  probe_of(adopted);
  adopted.close().get();
  gpu.trim().get();

  const stream heir = gpu.make_stream();
  const hold held{heir};
  EXPECT_EQ(contents(reader, data), bytes(kib, 1));
}

} // namespace
} // namespace troupe::testing
