// Behaviour that troupe relies on and that NVIDIA's manuals do not promise. A failure here means
// that an assumption is wrong on this driver, rather than that the code has a slip.
// Some editions of the Programming Guide say, under "Implicit Synchronization", that an allocation
// keeps streams from running together, and cuda.h says that unmapping may wait.

#include "tests/cuda/host_stream.hpp"
#include "tests/gpu/fixture.hpp"

#include <cudaTypedefs.h>

#include <cstdlib>
#include <iostream>
#include <limits>
#include <set>
#include <thread>

namespace troupe::testing {
namespace {

class probe : public on_gpu {
protected:
  /// Makes `on` take memory from the driver, and finish work on it.
  static void serve(const stream& on, std::size_t size) {
    const buffer data = filled(on, size, 6);
    EXPECT_EQ(on.download(read<std::uint8_t>(data, {size - kib})).get(), bytes(kib, 6));
  }
};

TROUPE_RUN_ON_BOTH_HEAPS(cuda, probe);

TEST_P(probe, a_hold_outlasts_other_streams_work_and_ends_on_release) {
  const hold first{s1};
  const hold second{s2};
  const mark behind_first = s1.submit([](task&) {});
  const mark behind_second = s2.submit([](task&) {});
  await_issue(s1);
  await_issue(s2);
  gpu.make_stream().submit([](task&) {}).sync().get();
  EXPECT_FALSE(behind_first.finished() || behind_second.finished());
  if (!kernels::simulated()) { // The stand-in's holds are host functions, which take turns.
    second.release();
    behind_second.sync().get();
    EXPECT_FALSE(behind_first.finished());
  }
}

TEST_P(probe, taking_memory_streams_and_events_does_not_wait_for_a_running_kernel) {
  const hold held{s1};
  await_issue(s1);
  const buffer on_device = s2.allocate(64 * mib);
  EXPECT_FALSE(a_hold_timed_out()) << "device memory";
  const buffer pinned = gpu.allocate_pinned(16 * mib);
  EXPECT_FALSE(a_hold_timed_out()) << "pinned memory";
  serve(gpu.make_stream({.priority = 1}), mib);
  EXPECT_FALSE(a_hold_timed_out()) << "a new stream and its first work";
}

TEST_P(probe, unmapping_idle_pages_does_not_wait_for_a_running_kernel) {
  if (!gpu.properties().virtual_memory)
    GTEST_SKIP() << "this heap has no pages";
  (void)s2.allocate(64 * mib);
  const hold held{s1};
  await_issue(s1);
  EXPECT_EQ(s2.trim().get(), 64 * mib);
  EXPECT_FALSE(a_hold_timed_out());
}

// `cudaFree` and `cudaFreeHost` do hold them up while they wait, and `cudaDeviceSynchronize` does
// not.
TEST_P(probe, a_segment_that_waits_to_be_freed_holds_up_no_other_stream) {
  (void)gpu.allocate_pinned(4 * mib);
  (void)s1.allocate(4 * mib);
  const hold held{s1};
  await_issue(s1);
  const future<std::size_t> trimmed = gpu.trim();

  // Nothing shows when that call is inside the driver, but it needs less time than these rounds.
  std::vector<buffer> kept;
  for (int round = 0; round < 32; ++round) {
    kept.push_back(filled(s2, 4 * mib, 1));
    s2.sync().get();
  }
  EXPECT_FALSE(a_hold_timed_out() || trimmed.ready());
  held.release();
  trimmed.wait();
}

TEST_P(probe, a_copy_that_waits_with_ordinary_memory_holds_up_no_other_stream) {
  const buffer large = filled(s1, 65 * mib, 1);
  const hold held{s1};
  future<bytes> seen = s1.download<std::uint8_t>(large);
  for (int round = 0; round < 50; ++round)
    serve(gpu.make_stream(), kib);
  EXPECT_FALSE(a_hold_timed_out());
  held.release();
  EXPECT_EQ(seen.get().back(), 1);
}

TEST_P(probe, a_stream_with_a_long_queue_holds_up_no_other) {
  buffer crowded = s1.allocate(kib);
  const hold held{s1};
  for (int count = 0; count < 4000; ++count)
    s1.fill(crowded, 1);
  for (int round = 0; round < 500; ++round)
    serve(s2, kib);
  EXPECT_FALSE(a_hold_timed_out());
}

TEST_P(probe, a_pushed_context_serves_the_runtime_and_popping_it_leaves_none) {
  void* found = nullptr;
  TROUPE_CHECKED(cudaGetDriverEntryPointByVersion, "cuCtxGetCurrent", &found, 12000,
                 cudaEnableDefault, nullptr);
  ASSERT_NE(found, nullptr);
  const auto has_context = [get = reinterpret_cast<PFN_cuCtxGetCurrent_v4000>(found)] {
    CUcontext current = nullptr;
    EXPECT_EQ(get(&current), CUDA_SUCCESS);
    return current != nullptr;
  };

  const device last = rt.device(rt.devices().back());
  const stream on = last.make_stream();
  buffer data = on.allocate(kib);
  const auto body = [&](task& t, view<std::byte> out) {
    int current = -1;
    TROUPE_CHECKED(cudaGetDevice, &current);
    EXPECT_EQ(current, last.place().index);
    EXPECT_TRUE(has_context());
    launch_fill(t, out.data(), 4, out.size());
  };
  std::thread{[&] {
    EXPECT_NO_THROW(on.run(body, overwrite(data)));
    EXPECT_FALSE(has_context());
  }}.join();
  EXPECT_EQ(contents(on, data), bytes(kib, 4));
}

TEST_P(probe, stream_ids_differ_even_where_handles_are_recycled) {
  std::set<unsigned long long> ids;
  const auto identify = [&ids](cudaStream_t native) {
    unsigned long long id = 0;
    int index = -1;
    TROUPE_CHECKED(cudaStreamGetId, native, &id);
    TROUPE_CHECKED(cudaStreamGetDevice, native, &index);
    EXPECT_TRUE(ids.insert(id).second);
    EXPECT_EQ(index, 0);
  };
  for (int round = 0; round < 100; ++round)
    identify(host_stream{}.native);
  identify(cudaStreamLegacy);
}

TEST_P(probe, relaxed_threads_do_not_spoil_the_global_capture_of_a_stranger) {
  const host_stream stranger;
  const buffer target = s1.allocate(kib);
  cudaGraph_t captured = nullptr;
  TROUPE_CHECKED(cudaStreamBeginCapture, stranger.native, cudaStreamCaptureModeGlobal);
  stranger.fill(target.data(), 1, kib);
  std::thread{[&] {
    EXPECT_NO_THROW({
      serve(s2, 8 * mib);
      serve(gpu.make_stream(), mib);
      if (gpu.properties().virtual_memory)
        s2.trim().get();
    });
  }}.join();
  TROUPE_CHECKED(cudaStreamEndCapture, stranger.native, &captured);
  TROUPE_CHECKED(cudaGraphDestroy, captured);
}

TEST_P(probe, fills_and_copies_cross_pages_that_were_mapped_apart) {
  const buffer start = s1.allocate(mib);
  (void)s1.allocate(3 * mib);
  buffer from = s1.allocate(7 * mib);
  buffer to = s1.allocate(from.size());
  const auto body = [](task& t, view<std::byte> first, view<std::byte> second) {
    launch_fill(t, first.data(), 8, first.size());
    launch_copy(t, second.data(), first.data(), first.size());
  };
  s1.submit(body, overwrite(from), overwrite(to));
  EXPECT_TRUE(contents(s1, to) == bytes(to.size(), 8));

  s1.fill(from, 0);
  s1.fill(to, 0);
  s1.launch(s1.capture({}, body, overwrite(from), overwrite(to)).get());
  EXPECT_TRUE(contents(s1, to) == bytes(to.size(), 8));
}

TEST_P(probe, running_out_of_memory_leaves_the_device_usable) {
  const runtime unlimited{
      {.limit = std::numeric_limits<std::size_t>::max(), .virtual_memory = GetParam()}};
  const stream on = unlimited.device("cuda:0").make_stream();
  EXPECT_ERROR(on.allocate(2 * gpu.properties().memory_bytes), out_of_memory, "cuda:0");
  serve(on, mib);
}

/// Prints what became of a wait on the stream that faults, and of a later one on another.
[[noreturn]] void fault_under_a_waiter(runtime& rt, const stream& faulting, const stream& other) {
  const hold held{faulting};
  const mark crashed = faulting.submit([](task& t) { kernels::crash(cuda::stream(t)); });
  await_issue(faulting);
  for (int round = 0; round < 100; ++round) // Meanwhile the stream's watcher falls asleep.
    other.submit([](task&) {}).sync().get();
  held.release();

  const auto lost = fails_with(errc::device_lost, "", [&] { crashed.sync().get(); });
  cudaSetDevice(0);
  const cudaError_t elsewhere = cudaStreamSynchronize(static_cast<cudaStream_t>(other.native()));
  rt.shutdown();
  std::cerr << (lost ? "lost" : lost.message()) << ", then " << cudaGetErrorName(elsewhere)
            << std::endl;
  std::_Exit(0);
}

TEST_P(probe, a_fault_wakes_a_sleeping_waiter_and_lasts) {
  GTEST_FLAG_SET(death_test_style, "threadsafe"); // CUDA is of no use to a child that only forks.
  EXPECT_EXIT(fault_under_a_waiter(rt, s1, s2), ::testing::ExitedWithCode(0),
              "lost, then cudaErrorIllegalAddress");
}

} // namespace
} // namespace troupe::testing
