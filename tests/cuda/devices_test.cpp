#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"
#include "troupe/cuda.hpp"

#include <thread>

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

TEST_F(cuda_backend, says_why_it_found_no_gpu) {
  reset_simulator({.driver_version = 0});
  EXPECT_ERROR(open(), no_such_device, "cannot open cuda:0: no NVIDIA driver is installed");
  EXPECT_THAT(rt->devices(), ElementsAre(place{}));
  rt.reset();
  reset_simulator({.device_count = 0});
  EXPECT_ERROR(open(), no_such_device, "shows no GPU");
  rt.reset();
  reset_simulator();
  EXPECT_ERROR(open("cuda:2"), no_such_device, "numbered from 0 to 1");
  EXPECT_ERROR(open("cuda:0", {.cuda_library = "libabsent.so"}), no_such_device, "libabsent.so");
  EXPECT_ERROR(open("cuda:0", {.cuda_library = "libc.so.6"}), no_such_device, "has no function");
}

TEST_F(cuda_backend, touches_only_the_device_in_use) {
  const device gpu = open("cuda:1");
  EXPECT_EQ(rt->devices().size(), 3U);
  buffer data = filled(gpu.make_stream(), kib, 1);
  std::thread{[&] {
    data = {};
    gpu.trim().get();
    rt->shutdown();
  }}.join();
  EXPECT_FALSE(sim::in_use(0).touched);
  EXPECT_EQ(sim::in_use(1), sim::usage{.touched = true});
}

TEST_F(cuda_backend, the_callers_current_device_is_left_as_it_was) {
  const stream s = open("cuda:1").make_stream();
  const auto current = [] {
    int index = -1;
    cudaGetDevice(&index);
    return index;
  };
  std::thread{[&] { s.run([&](task&) { EXPECT_EQ(current(), 1); }); }}.join();
  EXPECT_FALSE(sim::in_use(0).touched);

  cudaSetDevice(0);
  s.run([&](task&) { EXPECT_EQ(current(), 1); });
  EXPECT_THROW(s.run([](task&) { throw std::runtime_error{"no"}; }), std::runtime_error);
  EXPECT_EQ(contents(s, filled(s, kib, 1)), bytes(kib, 1));
  s.trim().get();
  rt->shutdown();
  EXPECT_EQ(current(), 0);
}

TEST_F(cuda_backend, only_the_selected_devices_are_listed_or_opened) {
  rt.emplace(config{.devices = {"cuda:1"}});
  EXPECT_THAT(rt->devices(), ElementsAre(place{}, place::parse("cuda:1")));
  EXPECT_EQ(rt->device().place(), place::parse("cuda:1"));
  EXPECT_ERROR(rt->device("cuda:0"), no_such_device, "the devices selected are cuda:1");
  EXPECT_FALSE(sim::in_use(0).touched);
}

TEST_F(cuda_backend, properties_are_the_drivers) {
  reset_simulator({.driver_version = 13010, .compute_major = 9, .compute_minor = 1});
  const device_properties seen = open().properties();
  cudaDeviceProp told{};
  cudaGetDeviceProperties(&told, 0);
  EXPECT_EQ(seen.name, told.name);
  EXPECT_EQ(seen.compute_major, 9);
  EXPECT_EQ(seen.compute_minor, 1);
  EXPECT_EQ(seen.driver_version, 13010);
  EXPECT_EQ(seen.runtime_version, CUDART_VERSION);
  EXPECT_GT(seen.multiprocessors, 0);
  EXPECT_EQ(seen.multiprocessors, told.multiProcessorCount);
  EXPECT_EQ(seen.max_threads_per_multiprocessor, told.maxThreadsPerMultiProcessor);
  EXPECT_EQ(seen.max_threads_per_block, told.maxThreadsPerBlock);
  EXPECT_THAT(seen.max_grid_size, ::testing::ElementsAreArray(told.maxGridSize));
}

TEST_F(cuda_backend, a_higher_priority_is_more_urgent_up_to_the_devices_most) {
  const device gpu = open();
  int least = 0;
  int greatest = 0;
  cudaSetDevice(0);
  cudaDeviceGetStreamPriorityRange(&least, &greatest);
  const auto native_priority = [&](int asked) {
    const stream s = gpu.make_stream({.priority = asked});
    int given = 99;
    cudaStreamGetPriority(static_cast<cudaStream_t>(s.native()), &given);
    return given;
  };
  EXPECT_EQ(gpu.properties().max_priority, least - greatest);
  EXPECT_EQ(native_priority(0), least);
  EXPECT_EQ(native_priority(1), least - 1);
  EXPECT_EQ(native_priority(INT_MAX), greatest);
  EXPECT_ERROR(gpu.make_stream({.priority = -1}), invalid_argument, "0 is the lowest");
}

TEST_F(cuda_backend, pinned_memory_locks_less_than_two_mib_more_than_was_asked_for) {
  const device gpu = open("cuda:0", {.pinned_limit = 8192 * mib});
  std::vector<buffer> kept;
  for (const std::size_t size : {129 * mib + 512 * kib, 41 * mib * 1024 / 10}) {
    const std::size_t before = sim::in_use(0).pinned_bytes;
    kept.push_back(gpu.allocate_pinned(size));
    const std::size_t locked = sim::in_use(0).pinned_bytes;
    EXPECT_GE(locked - before, size);
    EXPECT_LT(locked - before, size + 2 * mib);
    EXPECT_EQ(gpu.stats().pinned.reserved_bytes, locked);
  }
}

TEST_F(cuda_backend, a_task_finds_its_device_current_whatever_the_last_one_did) {
  const stream s = open("cuda:1").make_stream();
  int current = -1;
  s.submit([](task&) { cudaSetDevice(0); });
  s.submit([&](task&) { cudaGetDevice(&current); }).sync().get();
  EXPECT_EQ(current, 1);
}

TEST_F(cuda_backend, limits_are_shares_of_the_device_and_can_differ) {
  const device first =
      open("cuda:0", {.limit = memory_size::percent(25), .limits = {{"CUDA:1", mib}}});
  EXPECT_EQ(first.stats().limit_bytes, first.properties().memory_bytes / 4);
  EXPECT_EQ(rt->device("cuda:1").stats().limit_bytes, mib);
}

TEST_F(cuda_backend, uses_segments_where_the_driver_has_no_virtual_memory) {
  reset_simulator({.virtual_memory = false});
  const device gpu = open();
  EXPECT_FALSE(gpu.properties().virtual_memory);
  (void)gpu.allocate(kib);
  EXPECT_EQ(sim::calls("cudaMalloc"), 1U);
}

TEST_F(cuda_backend, a_stream_is_refused_memory_that_it_cannot_reach) {
  const stream first = open().make_stream();
  const stream host = rt->device("cpu").make_stream();
  buffer on_first = first.allocate(kib);
  buffer on_host = host.allocate(kib);
  EXPECT_ERROR(host.fill(on_first, 1), not_supported, "cpu cannot access a buffer on cuda:0");
  EXPECT_ERROR(rt->device("cuda:1").make_stream().fill(on_first, 1), not_supported, "cuda:1");
  EXPECT_ERROR(first.fill(on_host, 1), not_supported, "cannot set memory on cpu");
  EXPECT_ERROR(host.submit(cuda::blas).sync().get(), task_failed, "a CUDA stream is needed");
}

TEST_F(cuda_backend, each_stream_has_one_cublas_handle_bound_to_it) {
  const device gpu = open();
  const stream io = gpu.make_stream();
  const stream compute = gpu.make_stream();
  buffer a = io.allocate(4 * sizeof(float));
  buffer c = compute.allocate(4 * sizeof(float));
  io.upload(a, std::array{1.F, 2.F, 3.F, 4.F});
  for (int round = 0; round < 3; ++round) {
    compute.submit(
        [](task& t, view<const float> in, view<float> out) {
          const float one = 1;
          const float zero = 0;
          cuda::check(cublasSgemm(cuda::blas(t), CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, in.data(),
                                  2, in.data(), 2, &zero, out.data(), 2),
                      "cublasSgemm");
        },
        read<float>(a), overwrite<float>(c));
  }
  EXPECT_THAT(io.download<float>(c).get(), ElementsAre(7, 10, 15, 22));
  EXPECT_EQ(sim::in_use(0).blas_handles, 1U);
}

TEST_F(cuda_backend, events_are_reused) {
  const stream s = open().make_stream();
  for (int round = 0; round < 100; ++round)
    s.submit([](task&) {}).sync().get();
  EXPECT_EQ(sim::in_use(0).events, 1U);
}

TEST_F(cuda_backend, a_free_that_waits_for_the_device_holds_up_nobody) {
  const device gpu = open("cuda:0", {.virtual_memory = false});
  const stream busy = gpu.make_stream();
  const stream other = gpu.make_stream();
  const buffer neighbour = other.allocate(kib);
  buffer dropped = other.allocate(4 * mib);
  const hold held{busy};
  await_issue(busy);

  dropped = {};
  future<std::size_t> trimmed = gpu.trim();
  sim::await_calls("cudaDeviceSynchronize", 1);
  EXPECT_EQ(contents(other, filled(other, kib, 1)), bytes(kib, 1));
  EXPECT_FALSE(trimmed.ready());
  EXPECT_EQ(sim::calls("cudaFree"), 0U); // A real driver would stop all launches while it waited.
  held.release();
  EXPECT_EQ(trimmed.get(), 4 * mib);
}

TEST_F(cuda_backend, the_simulator_catches_an_access_that_was_not_declared) {
  const device gpu = open();
  buffer data = gpu.allocate(kib);
  sim::pause();
  const gate launched;
  gpu.make_stream().fill(data, 1);
  gpu.make_stream().submit([to = data.data(), launched](task& t) {
    launch_fill(t, to, 2, kib);
    launched.open();
  });
  launched.wait();
  sim::await_calls("cudaEventRecord", 2);
  sim::resume();
  gpu.sync().get();
  EXPECT_THAT(sim::take_violations(), ::testing::SizeIs(1));
}

TEST_F(cuda_backend, allocate_does_not_wait_for_a_free_behind_a_running_tasks_work) {
  const device gpu = open("cuda:0", {.limit = 64 * mib, .virtual_memory = false});
  const stream s = gpu.make_stream();
  (void)s.allocate(32 * mib);
  const gate launched;
  const gate finish;
  gpu.make_stream().submit([launched, finish](task& t) {
    launch_wait(t, finish);
    launched.open();
    finish.wait();
  });
  launched.wait();
  EXPECT_ERROR(s.allocate(48 * mib), would_block, "queued work");
  finish.open();
  gpu.sync().get();
  EXPECT_TRUE(s.try_allocate(48 * mib));
}

TEST_F(cuda_backend, staging_counts_as_work_and_resumes_when_pinned_memory_is_dropped) {
  const device gpu = open("cuda:0", {.pinned_limit = 256 * mib});
  const stream s = gpu.make_stream();
  buffer data = s.allocate(mib);
  {
    const hold held{s};
    const buffer large = gpu.allocate_pinned(256 * mib);
    s.copy(write(data), read(large, {0, mib}));
  }
  gpu.drain().get();

  const bytes source(mib);
  const hold held{s};
  s.upload(data, source);
  EXPECT_EQ(gpu.stats().pinned.live_bytes, mib);
  EXPECT_ERROR(gpu.allocate_pinned(256 * mib), would_block, "queued work");
}

} // namespace
} // namespace troupe::testing
