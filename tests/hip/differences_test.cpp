// Where HIP differs from CUDA, and what the conformance suite leaves out.

#include "tests/hip/hip_backend.hpp"

namespace troupe::testing {
namespace {

TEST_F(hip_backend, describes_the_gpu_and_uses_neither_virtual_nor_fast_memory) {
  const device_properties facts = gpu.properties();
  EXPECT_EQ(facts.name, "Simulated AMD GPU");
  EXPECT_EQ(facts.compute_major, 9);
  EXPECT_EQ(facts.compute_minor, 0);
  EXPECT_EQ(facts.driver_version, HIP_VERSION);
  EXPECT_EQ(facts.runtime_version, HIP_VERSION);
  EXPECT_EQ(facts.multiprocessors, 104);
  EXPECT_EQ(facts.max_threads_per_multiprocessor, 2048);
  EXPECT_EQ(facts.max_threads_per_block, 1024);
  EXPECT_THAT(facts.max_grid_size, ::testing::ElementsAre(2147483647, 65536, 65535));
  EXPECT_FALSE(facts.virtual_memory);
  EXPECT_EQ(facts.fast_memory_bytes, 0U);
}

TEST_F(hip_backend, says_why_it_found_no_gpu) {
  EXPECT_ERROR(rt->device("hip:2"), no_such_device, "numbered from 0 to 1");
  const auto open = [this](const sim::settings& machine, const char* library = "") {
    rt.reset();
    reset_simulator(machine);
    return rt.emplace(config{.hip_library = library}).device("hip:0");
  };
  EXPECT_ERROR(open({.device_count = 0}), no_such_device, "hipErrorNoDevice (100)");
  EXPECT_ERROR(open({.start_error = hipErrorNotInitialized}), no_such_device, "cannot start");
  EXPECT_ERROR(open({}, "libabsent.so"), no_such_device, "libabsent.so");
  EXPECT_ERROR(open({}, "libc.so.6"), no_such_device, "has no function hip");
}

TEST_F(hip_backend, the_callers_device_and_capture_mode_are_left_as_they_were) {
  const auto current = [] {
    int index = -1;
    hip::check(hipGetDevice(&index), "hipGetDevice");
    return index;
  };
  const auto exchange_mode = [](hipStreamCaptureMode mode) {
    hip::check(hipThreadExchangeStreamCaptureMode(&mode), "hipThreadExchangeStreamCaptureMode");
    return mode;
  };
  ASSERT_EQ(hipSetDevice(1), hipSuccess);
  exchange_mode(hipStreamCaptureModeThreadLocal);
  s.run([&](task&) {
    EXPECT_EQ(current(), 0);
    EXPECT_EQ(exchange_mode(hipStreamCaptureModeRelaxed), hipStreamCaptureModeRelaxed);
  });
  EXPECT_EQ(current(), 1);
  EXPECT_EQ(exchange_mode(hipStreamCaptureModeGlobal), hipStreamCaptureModeThreadLocal);
}

TEST_F(hip_backend, adopts_a_stream_once_and_refuses_those_of_other_devices_and_threads) {
  hipStream_t native = host_stream();
  const stream adopted = gpu.adopt_stream(native);
  EXPECT_EQ(gpu.adopt_stream(native), adopted);
  EXPECT_NE(gpu.adopt_stream(host_stream()), adopted);
  EXPECT_ERROR(gpu.adopt_stream(host_stream(1)), invalid_argument, "another device");
  EXPECT_ERROR(gpu.adopt_stream(hipStreamPerThread), invalid_argument, "per-thread");
}

TEST_F(hip_backend, the_legacy_stream_has_two_names_and_the_library_hears_only_null) {
  const stream legacy = gpu.adopt_stream(nullptr);
  EXPECT_EQ(gpu.adopt_stream(reinterpret_cast<void*>(1)), legacy);
  EXPECT_EQ(contents(s, filled(legacy, kib, 7)), bytes(kib, 7));
}

TEST_F(hip_backend, a_stream_with_a_recycled_handle_waits_for_the_old_ones_work) {
  hipStream_t native = host_stream();
  stream old = gpu.adopt_stream(native);
  buffer data = old.allocate(4 * mib);
  const gate finish;
  old.submit([finish](task& t) { launch_wait(t, finish); });
  const mark written = old.fill(data, 1);
  data = {};
  old.close().get();
  EXPECT_EQ(hipStreamDestroy(native), hipSuccess);
  host_streams.clear();

  EXPECT_EQ(host_stream(), native);
  const stream fresh = gpu.adopt_stream(native);
  data = filled(fresh, 4 * mib, 2);
  fresh.run([](task&) {});
  const future<void> done = fresh.sync();
  EXPECT_FALSE(written.finished() || done.ready());
  finish.open();
  EXPECT_EQ(contents(fresh, data), bytes(4 * mib, 2));
}

TEST_F(hip_backend, from_rocm_5_7_a_stream_closes_only_when_its_events_have_been_waited_for) {
  rt.reset();
  reset_simulator({.hip_version = 60241134});
  gpu = rt.emplace().device("hip:0");
  hipStream_t native = host_stream();
  stream adopted = gpu.adopt_stream(native);
  buffer data = adopted.allocate(kib);
  sim::hold(native);
  adopted.fill(data, 1);
  adopted.fill(data, 2);
  adopted.run([](task&) {});
  data = {};
  const future<void> closed = adopted.close();
  const stream other = gpu.make_stream();
  EXPECT_EQ(contents(other, filled(other, kib, 3)), bytes(kib, 3));
  EXPECT_FALSE(closed.ready());

  sim::release(native);
  closed.wait();
  EXPECT_EQ(hipStreamDestroy(native), hipSuccess);
  host_streams.clear();
  gpu.sync().get();
}

TEST_F(hip_backend, a_wait_that_the_hosts_global_capture_bars_is_made_afterwards) {
  buffer data = filled(s, kib, 1);
  s.sync().get();
  hipStream_t capturing = host_stream();
  const std::uint64_t waits = sim::calls("hipEventSynchronize");
  ASSERT_EQ(hipStreamBeginCapture(capturing, hipStreamCaptureModeGlobal), hipSuccess);
  s.fill(data, 2);
  sim::await_calls("hipEventSynchronize", waits + 2);

  hipGraph_t captured = nullptr;
  EXPECT_EQ(hipStreamEndCapture(capturing, &captured), hipSuccess);
  EXPECT_EQ(hipGraphDestroy(captured), hipSuccess);
  EXPECT_EQ(contents(s, data), bytes(kib, 2));
}

TEST_F(hip_backend, a_stream_follows_a_command_that_the_watcher_is_asleep_on) {
  const stream follower = gpu.make_stream();
  buffer data = s.allocate(kib);
  sim::hold(s.native());
  s.fill(data, 4);
  sim::await_calls("hipEventSynchronize", 1);

  const gate issued;
  follower.submit([issued](task&, view<const std::byte>) { issued.open(); }, read(data));
  sim::await_calls("hipStreamWaitEvent", 1);
  EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty());
  if (!HasFailure())
    issued.wait();
  sim::release(s.native());
  EXPECT_EQ(contents(follower, data), bytes(kib, 4));
}

TEST_F(hip_backend, the_watcher_sleeps_and_does_not_spin) {
  EXPECT_EQ(contents(s, filled(s, kib, 1)), bytes(kib, 1));
  EXPECT_GT(sim::calls("hipEventSynchronize"), 0U);
  EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty());
}

TEST_F(hip_backend, priority_zero_ranks_with_the_hosts_ordinary_streams) {
  const auto native_priority = [this](int priority) {
    const stream made = gpu.make_stream({.priority = priority});
    int found = 99;
    hip::check(hipStreamGetPriority(static_cast<hipStream_t>(made.native()), &found), "priority");
    return found;
  };
  ASSERT_EQ(hipSetDevice(0), hipSuccess);
  EXPECT_EQ(gpu.properties().max_priority, 1);
  EXPECT_EQ(native_priority(0), 0);
  EXPECT_EQ(native_priority(1), -1);
  EXPECT_EQ(native_priority(2), -1);
}

TEST_F(hip_backend, a_graph_replays_its_work) {
  buffer data = filled(s, kib, 1);
  const auto body = [](task& t, view<std::uint8_t> out) { launch_fill(t, out.data(), 9, kib); };
  const graph step = s.capture({}, body, write<std::uint8_t>(data)).get();
  EXPECT_EQ(contents(s, data), bytes(kib, 1));
  s.launch(step);
  EXPECT_EQ(contents(s, data), bytes(kib, 9));
}

TEST_F(hip_backend, copies_directly_between_gpus) {
  const stream other = rt->device("hip:1").make_stream();
  const buffer from = filled(s, kib, 5);
  buffer to = other.allocate(kib);
  other.copy(to, from);
  EXPECT_EQ(contents(other, to), bytes(kib, 5));
  EXPECT_EQ(sim::peer_copies(), (sim::peer_traffic{.direct = 1}));
}

TEST_F(hip_backend, only_a_fault_loses_the_gpu) {
  buffer data = s.allocate(kib);
  sim::fail_call("hipMemsetAsync", hipErrorUnknown); // On CUDA, that number would.
  EXPECT_ERROR(s.fill(data, 1).sync().get(), task_failed, "hipErrorUnknown");
  s.fill(data, 2).sync().get();
  EXPECT_EQ(gpu.health(), device_health::serving);

  sim::fail_call("hipMemsetAsync", hipErrorLaunchFailure);
  EXPECT_ERROR(s.fill(data, 3).sync().get(), device_lost, "hipErrorLaunchFailure");
}

TEST_F(hip_backend, a_refused_launch_fails_its_task) {
  buffer data = s.allocate(kib);
  sim::fail_call("hipMemsetAsync", hipErrorInvalidConfiguration);
  const auto body = [](task& t, view<std::uint8_t> out) {
    (void)hipMemsetAsync(out.data(), 1, kib, hip::stream(t));
  };
  EXPECT_ERROR(s.submit(body, write<std::uint8_t>(data)).sync().get(), task_failed,
               "hipErrorInvalidConfiguration");
}

TEST_F(hip_backend, the_stand_in_reports_an_event_that_is_recorded_while_pending) {
  hipStream_t native = host_stream();
  hipEvent_t event = nullptr;
  ASSERT_EQ(hipEventCreateWithFlags(&event, hipEventDisableTiming), hipSuccess);
  sim::hold(native);
  EXPECT_EQ(hipEventRecord(event, native), hipSuccess);
  EXPECT_EQ(hipEventRecord(event, native), hipSuccess);
  sim::release(native);
  EXPECT_THAT(sim::take_violations(), ::testing::ElementsAre(::testing::HasSubstr("pending")));
  EXPECT_EQ(hipEventDestroy(event), hipSuccess);
}

} // namespace
} // namespace troupe::testing
