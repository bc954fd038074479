// An allocator behind the interfaces of CCCL, Thrust and std::pmr.

#include "tests/interop/two_streams.hpp"
#include "tests/interop/user_objects.hpp"
#include "troupe/cuda/memory_resource.hpp"
#include "troupe/cuda/thrust.hpp"
#include "troupe/host_resource.hpp"

#include <thrust/memory.h>

#include <cstring>
#include <limits>

namespace troupe::testing {
namespace {

namespace mr = ::cuda::mr;

#if CCCL_VERSION < 3001000
static_assert(mr::async_resource_with<cuda::memory_resource, mr::device_accessible>);
#else
static_assert(mr::resource_with<cuda::memory_resource, mr::device_accessible>);
#endif
static_assert(!::cuda::has_property<cuda::memory_resource, mr::host_accessible>);

bool is_aligned(const void* pointer, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0;
}

auto throws_bad_alloc(const char* words) {
  return ::testing::ThrowsMessage<std::bad_alloc>(::testing::HasSubstr(words));
}

using cccl_resource = two_streams;

TEST_F(cccl_resource, is_reached_through_a_reference_and_never_waits_on_its_own_stream) {
  cuda::memory_resource resource{own.allocator()};
  sim::hold(own.native());
  for (int round = 0; round < 20; ++round) { // More than the limit, unless it is reused.
#if CCCL_VERSION < 3001000
    mr::async_resource_ref<mr::device_accessible> erased{resource};
    void* const block = erased.allocate_async(8 * mib, 256, own_native());
    EXPECT_EQ(cudaMemsetAsync(block, 1, kib, own_native()), cudaSuccess);
    erased.deallocate_async(block, 8 * mib, 256, own_native());
#else
    mr::resource_ref<mr::device_accessible> erased{resource};
    void* const block = erased.allocate(own_native(), 8 * mib, 256);
    EXPECT_EQ(cudaMemsetAsync(block, 1, kib, own_native()), cudaSuccess);
    erased.deallocate(own_native(), block, 8 * mib, 256);
#endif
  }
  EXPECT_EQ(own.trim().get(), 0U) << "the launches came from outside any task";
  sim::release(own.native());
}

TEST_F(cccl_resource, serves_large_alignments_and_gets_the_whole_block_back) {
  const cuda::memory_resource resource{own.allocator()};
  const cuda::memory_resource copy = resource; // NOLINT(performance-unnecessary-copy-*)
  EXPECT_EQ(copy, resource);
  EXPECT_NE(cuda::memory_resource{own.allocator()}, resource);

  void* const in_the_way = resource.allocate(own_native(), 1);
  for (const std::size_t alignment : {std::size_t{1}, 4 * kib, 4 * mib}) {
    void* const block = resource.allocate(own_native(), 1000, alignment);
    EXPECT_TRUE(is_aligned(block, alignment));
    EXPECT_EQ(cudaMemsetAsync(block, 1, 1000, own_native()), cudaSuccess);
    copy.deallocate(own_native(), block, 1000, alignment);
  }
  resource.deallocate(own_native(), in_the_way, 1);
  gpu.trim().get();
  EXPECT_EQ(gpu.stats().live_bytes, 0U);
}

TEST_F(cccl_resource, says_why_it_refuses) {
  const cuda::memory_resource resource{own.allocator()};
  EXPECT_EQ(resource.allocate(own_native(), 0, 4 * kib), nullptr);
  EXPECT_THAT([&] { (void)resource.allocate_sync(65 * mib); }, throws_bad_alloc("the limit"));
  EXPECT_THAT([&] { (void)resource.allocate_sync(std::numeric_limits<std::size_t>::max(), mib); },
              throws_bad_alloc("the limit"));
  EXPECT_ERROR(resource.allocate(own_native(), 1, 768), invalid_argument, "power of two");
  EXPECT_ERROR(cuda::memory_resource{rt->device("cpu").make_stream().allocator()}, not_supported,
               "on cpu");
  EXPECT_ERROR(own.capture({}, [&](task&) { (void)resource.allocate_sync(1); }).get(), task_failed,
               "inside a capture");
}

TEST_F(cccl_resource, gives_another_stream_no_memory_that_is_still_being_cleared) {
  const cuda::memory_resource resource{own.allocator()};
  const device gpu = own.device();
  for (const budget& tenant : {gpu.make_budget("a", mib), gpu.make_budget("b", mib)}) {
    own.run({.budget = &tenant}, [&](task&) {
      void* const block = resource.allocate(theirs->native, kib);
      theirs->fill(block, 2, kib); // The simulator reports this if nothing orders it.
      EXPECT_EQ(cudaStreamSynchronize(theirs->native), cudaSuccess);
      resource.deallocate(theirs->native, block, kib);
    });
    gpu.sync().get();
    gpu.drain().get();
  }
  EXPECT_EQ(sim::calls("cudaMemsetAsync"), 3U);
}

TEST_F(cccl_resource, gives_another_stream_no_memory_that_its_own_is_using) {
  const cuda::memory_resource resource{own.allocator()};
  const auto use_on_both = [&] {
    void* const first = resource.allocate(own_native(), kib);
    EXPECT_EQ(cudaMemsetAsync(first, 1, kib, own_native()), cudaSuccess);
    resource.deallocate(own_native(), first, kib);
    void* const second = resource.allocate(theirs->native, kib);
    EXPECT_EQ(second, first);
    EXPECT_EQ(cudaStreamQuery(own_native()), cudaSuccess);
    theirs->fill(second, 2, kib);
    resource.deallocate(theirs->native, second, kib);
  };
  {
    const std::jthread held = hold_until_call(own.native(), "cudaEventSynchronize");
    use_on_both();
  }
  own.sync().get();
  const std::jthread held = hold_until_call(own.native(), "cudaStreamSynchronize");
  own.run([&](task&) { use_on_both(); });
}

TEST_F(cccl_resource, waits_for_another_stream_that_frees) {
  const cuda::memory_resource resource{own.allocator()};
  void* const block = resource.allocate(theirs->native, kib);
  const std::jthread held = hold_until_call(theirs->native, "cudaStreamSynchronize");
  theirs->fill(block, 1, kib);
  resource.deallocate(theirs->native, block, kib);
  EXPECT_EQ(cudaStreamQuery(theirs->native), cudaSuccess);
}

TEST_F(cccl_resource,
       leaves_what_is_freed_in_another_streams_capture_to_the_graph_until_that_goes) {
  const cuda::memory_resource resource{own.allocator()};
  cudaGraph_t captured = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(theirs->native, cudaStreamCaptureModeGlobal), cudaSuccess);
  void* const block = resource.allocate(theirs->native, kib);
  theirs->fill(block, 1, kib);
  resource.deallocate(theirs->native, block, kib);
  ASSERT_EQ(cudaStreamEndCapture(theirs->native, &captured), cudaSuccess);
  gpu.trim().get();
  EXPECT_EQ(gpu.stats().live_bytes, kib);
  EXPECT_EQ(cudaGraphDestroy(captured), cudaSuccess);
  EXPECT_EQ(release_graphs_user_objects(), 1);
  EXPECT_TRUE(own.async_allocate(64 * mib).get());
}

TEST_F(cccl_resource, frees_behind_the_whole_device_if_a_stream_cannot_be_waited_for) {
  const cuda::memory_resource resource{own.allocator()};
  void* const block = resource.allocate(theirs->native, kib);
  const std::jthread held = hold_until_call(theirs->native, "cudaDeviceSynchronize");
  theirs->fill(block, 1, kib);
  sim::fail_call("cudaStreamSynchronize", cudaErrorStreamCaptureUnsupported);
  resource.deallocate(theirs->native, block, kib);
  EXPECT_TRUE(own.async_allocate(64 * mib).get());
  EXPECT_EQ(cudaStreamQuery(theirs->native), cudaSuccess);
}

TEST_F(cccl_resource, keeps_its_memory_past_a_shutdown_and_past_the_work_on_it) {
  const cuda::memory_resource resource{own.allocator()};
  void* const block = resource.allocate_sync(kib, 4 * kib);
  rt.reset();
  theirs->fill(block, 1, kib);
  resource.deallocate(theirs->native, block, kib);
  EXPECT_EQ(sim::in_use(0).device_bytes, 0U);
}

using thrust_temporaries = two_streams;

/// What an algorithm does with its policy, but for the kernel.
template <class Policy>
void* fill_a_temporary(const Policy& policy, cudaStream_t on) {
  const auto scratch = thrust::get_temporary_buffer<int>(policy, 256);
  EXPECT_EQ(cudaMemsetAsync(scratch.first.get(), 1, kib, on), cudaSuccess);
  thrust::return_temporary_buffer(policy, scratch.first, scratch.second);
  return scratch.first.get();
}

TEST_F(thrust_temporaries, of_a_task_are_reused_in_its_streams_order) {
  sim::hold(own.native());
  own.run([&](task& t) {
    auto policy = cuda::thrust_policy(t);
    EXPECT_EQ(thrust::cuda_cub::stream(policy), own_native());
    EXPECT_EQ(fill_a_temporary(policy, own_native()), fill_a_temporary(policy, own_native()));
  });
  EXPECT_GT(gpu.stats().reserved_bytes, 0U);
  sim::release(own.native());
}

TEST_F(thrust_temporaries, are_safe_on_a_stream_that_is_not_known) {
  const void* first = fill_a_temporary(cuda::thrust_policy(own.allocator()), own_native());
  cuda::thrust_allocator temporaries{own.allocator()};
  const std::jthread held = hold_until_call(theirs->native, "cudaDeviceSynchronize");
  EXPECT_EQ(fill_a_temporary(thrust::cuda::par(temporaries), theirs->native), first);
  EXPECT_EQ(cudaStreamQuery(theirs->native), cudaSuccess);
}

using pmr_resource = two_streams;

TEST_F(pmr_resource, backs_containers_on_the_cpu_at_any_alignment) {
  const device cpu = rt->device("cpu");
  {
    host_resource memory{cpu.make_stream().allocator()};
    const std::pmr::vector<int> numbers(256, 7, &memory);
    EXPECT_EQ(cpu.stats().live_bytes, kib);
    EXPECT_TRUE(is_aligned(memory.allocate(10, 64 * kib), 64 * kib));
    EXPECT_NE(memory.allocate(0), memory.allocate(0));
    EXPECT_NE(memory, host_resource{cpu.make_stream().allocator()});
    EXPECT_THAT([&] { (void)memory.allocate(65 * mib); }, throws_bad_alloc("on cpu"));
  }
  cpu.trim().get();
  EXPECT_EQ(cpu.stats().live_bytes, 0U);
}

TEST_F(cccl_resource, gives_a_tasks_failure_its_own_code) {
  const budget tenant = gpu.make_budget("tenant", kib);
  const cuda::memory_resource resource{own.allocator()};
  const future<void> done =
      own.submit({.budget = &tenant}, [&](task&) { (void)resource.allocate(own_native(), mib); })
          .sync();
  done.wait();
  EXPECT_EQ(done.error()->root_code(), errc::over_budget);
}

TEST_F(pmr_resource, keeps_pinned_memory_for_the_copies_that_are_queued) {
  std::optional<host_resource> pinned{own.allocator()};
  buffer target = own.allocate(3 * kib);
  const auto copy_to = [&](std::size_t part, const void* from) {
    own.submit([from](task& t, view<std::byte> to) { launch_copy(t, to.data(), from, kib); },
               write(target, {part * kib, kib}));
  };
  sim::hold(own.native());
  copy_to(0, std::pmr::vector<char>(kib, 1, &*pinned).data());
  own.run(
      [&](task& t, view<std::byte> to) {
        launch_copy(t, to.data(), std::pmr::vector<char>(kib, 2, &*pinned).data(), kib);
      },
      write(target, {kib, kib}));
  copy_to(2, std::memset(pinned->allocate(kib), 3, kib));
  EXPECT_GT(gpu.stats().pinned.reserved_bytes, 0U);
  pinned.emplace(own.allocator());
  const std::pmr::vector<std::pmr::string> successors(8, std::pmr::string(kib - 1, 9), &*pinned);
  sim::release(own.native());

  bytes expected(kib, 1);
  expected.resize(2 * kib, 2);
  expected.resize(3 * kib, 3);
  EXPECT_EQ(contents(own, target), expected);
}

} // namespace
} // namespace troupe::testing
