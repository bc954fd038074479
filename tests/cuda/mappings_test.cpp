// How memory is mapped, and what that asks of the driver.

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

namespace troupe::testing {
namespace {

/// Fails every reservation of addresses from now on.
void deny_addresses(int code = cudaErrorMemoryAllocation) {
  for (int after = 0; after < 100; ++after)
    sim::fail_call("cuMemAddressReserve", code, after);
}

class mappings : public cuda_backend {
protected:
  void SetUp() override {
    reset_simulator({.memory_bytes = std::size_t{32} << 30});
    gpu = open();
    s = gpu.make_stream();
  }

  device gpu;
  stream s;
};

TEST_F(mappings, are_large_and_every_call_is_counted) {
  (void)std::array{s.allocate(1024 * mib), s.allocate(kib)};
  EXPECT_EQ(sim::calls("cuMemCreate"), 1024 / 128 + 1);
  EXPECT_EQ(gpu.trim().get(), 1026 * mib);
  std::uint64_t made = 0;
  for (const char* each : {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemRelease",
                           "cuMemSetAccess", "cuMemUnmap", "cuMemAddressFree"})
    made += sim::calls(each);
  EXPECT_EQ(gpu.stats().driver_calls, made);
}

TEST_F(mappings, are_made_ahead_while_nothing_is_freed) {
  std::vector<buffer> weights;
  while (weights.size() < 1024)
    weights.push_back(s.allocate(2 * mib));
  EXPECT_LT(sim::calls("cuMemCreate"), 150U);
  EXPECT_LE(gpu.stats().cached_bytes, 2048 * mib / 32);
}

TEST_F(mappings, leave_only_whole_but_their_idle_parts_serve_any_request) {
  (void)s.allocate(256 * mib);
  const buffer pin = s.allocate(2 * mib);
  EXPECT_EQ(gpu.trim().get(), 128 * mib);
  gpu.set_limit(128 * mib);
  const stream other = gpu.make_stream();
  const std::array rest{other.allocate(125 * mib), other.allocate(kib)};
  EXPECT_EQ(gpu.stats().reserved_bytes, 128 * mib);
}

TEST_F(mappings, move_to_a_huge_block_that_no_hole_fits) {
  std::array blocks{s.allocate(1024 * mib), s.allocate(128 * mib), s.allocate(1024 * mib),
                    s.allocate(128 * mib)};
  blocks[0] = {};
  blocks[2] = {};
  const buffer huge = s.allocate(2048 * mib);
  EXPECT_LE(gpu.stats().peak_reserved_bytes, gpu.stats().live_bytes / 5 * 6);
}

TEST_F(mappings, of_one_stream_lie_in_a_row_across_the_whole_device) {
  std::vector<buffer> blocks;
  while (blocks.size() < 9)
    blocks.push_back(s.allocate(3072 * mib));
  EXPECT_EQ(blocks.back().base(), blocks.front().base());
}

TEST_F(mappings, lie_in_another_streams_addresses_when_there_are_no_more) {
  const buffer first = s.allocate(4 * mib);
  deny_addresses();
  EXPECT_EQ(gpu.make_stream().allocate(1024 * mib).base(), first.base());
}

TEST_F(cuda_backend, segments_serve_a_device_that_never_has_addresses) {
  for (const int code : {cudaErrorMemoryAllocation, cudaErrorNotSupported, cudaErrorInvalidValue}) {
    rt.reset();
    reset_simulator();
    deny_addresses(code);
    const device gpu = open();
    const stream s = gpu.make_stream();
    for (int pass = 0; pass < 3; ++pass) {
      EXPECT_EQ(contents(s, filled(s, 4 * mib, 1)), bytes(4 * mib, 1));
      EXPECT_EQ(contents(s, filled(s, kib, 2)), bytes(kib, 2));
    }
    EXPECT_EQ(sim::calls("cudaMalloc"), 2U);
    gpu.sync().get();
    gpu.trim().get();
    EXPECT_EQ(sim::in_use(0).device_bytes, 0U);
    rt.reset();
    expect_simulator_clean();
  }
}

TEST_F(cuda_backend, pages_and_segments_make_room_for_each_other_once_addresses_run_out) {
  const device gpu = open("cuda:0", {.limit = 16 * mib});
  const stream s = gpu.make_stream();
  buffer paged = s.allocate(16 * mib);
  deny_addresses();
  paged = {};
  buffer small = filled(s, kib, 1); // Its size class has no addresses.
  EXPECT_EQ(sim::calls("cudaMalloc"), 1U);
  EXPECT_EQ(contents(s, small), bytes(kib, 1));

  s.sync().get();
  small = {};
  paged = s.async_allocate(16 * mib).get();
  EXPECT_EQ(sim::calls("cudaFree"), 1U);
  EXPECT_EQ(sim::calls("cudaMalloc"), 1U);
  EXPECT_EQ(sim::in_use(0).device_bytes, 16 * mib);
}

TEST_F(cuda_backend, a_segment_among_pages_is_freed_only_after_queued_work) {
  const device gpu = open();
  const stream s = gpu.make_stream();
  (void)s.allocate(8 * mib);
  deny_addresses();
  (void)s.allocate(kib);

  const stream busy = gpu.make_stream();
  sim::hold(busy.native());
  busy.submit([](task&) {});
  await_issue(busy);
  future<std::size_t> trimmed = gpu.trim();
  sim::await_calls("cudaDeviceSynchronize", 1);
  EXPECT_EQ(sim::in_use(0).device_bytes, 2 * mib);
  EXPECT_TRUE(s.try_allocate(4 * mib));
  sim::release(busy.native());
  EXPECT_EQ(trimmed.get(), 10 * mib);
}

TEST_F(cuda_backend, segments_among_pages_reach_a_peer_and_outlive_the_runtime_on_loan) {
  const device gpu = open();
  const stream s = gpu.make_stream();
  const buffer paged = filled(s, 4 * mib, 1);
  deny_addresses();
  const buffer segment = filled(s, kib, 2);
  const stream peer = rt->device("cuda:1").make_stream();
  for (const buffer* each : {&paged, &segment}) {
    buffer there = peer.allocate(each->size());
    peer.copy(there, *each);
    EXPECT_EQ(contents(peer, there), contents(s, *each));
  }
  EXPECT_EQ(sim::peer_copies().staged, 0U);

  const allocator lender = s.allocator();
  void* const lent = lender.allocate(kib);
  rt->shutdown();
  EXPECT_EQ(sim::in_use(0).device_bytes, 2 * mib);
  lender.deallocate(lent);
}

TEST_F(cuda_backend, frees_on_an_adopted_stream_share_a_fence_that_comes_unasked) {
  const device gpu = open("cuda:0", {.limit = 8 * mib});
  const host_stream host;
  stream adopted = gpu.adopt_stream(host.native);
  sim::hold(host.native);
  {
    const buffer launched_on = adopted.allocate(8 * mib);
    host.fill(launched_on.data(), 1, kib);
  }
  sim::await_calls("cudaEventRecord", 1);
  adopted.allocator().deallocate(adopted.allocator().allocate(8 * mib));

  const stream other = gpu.make_stream();
  EXPECT_ERROR(other.allocate(8 * mib), would_block, "");
  future<buffer> waiting = other.async_allocate(8 * mib);
  sim::release(host.native);
  EXPECT_EQ(waiting.get().size(), 8 * mib);
  adopted.close().get();
}

TEST_F(cuda_backend, a_drop_after_shutdown_waits_for_no_fence) {
  const device gpu = open();
  const stream s = gpu.make_stream();
  const buffer memory = s.allocate(kib);
  bool released = false;
  buffer wrapped = gpu.wrap(memory.data(), kib, [&] { released = true; });
  s.record(write(wrapped));
  rt->shutdown();
  wrapped = {};
  EXPECT_TRUE(released);
}

TEST_F(cuda_backend, a_charged_block_that_outlives_its_graph_pool_is_refunded) {
  const device gpu = open();
  const stream s = gpu.make_stream();
  const budget tenant = gpu.make_budget("tenant", mib);
  buffer born;
  s.capture({}, [&](task&) { born = s.allocate(0, tenant); }).get();
  s.sync().get();
  const hold held{s};
  s.submit([](task&) {}, read(born));
  born = {};
  held.release();
  gpu.drain().get();
  EXPECT_EQ(gpu.stats().pending_blocks, 0U);
}

TEST_F(cuda_backend, the_cpu_gives_back_every_idle_page_of_a_large_mapping) {
  const device cpu = open("cpu", {.limit = std::size_t{32} << 30});
  (void)cpu.allocate(256 * mib);
  std::vector<buffer> blocks(128);
  std::ranges::generate(blocks, [&] { return cpu.allocate(2 * mib); });
  for (std::size_t index = 0; index < blocks.size(); ++index)
    if (index % 8 != 3)
      blocks[index] = {};
  cpu.trim().get();
  EXPECT_EQ(cpu.stats().reserved_bytes, cpu.stats().live_bytes);
}

} // namespace
} // namespace troupe::testing
