#include "tests/doubles/cuda/tests/fixture.hpp"

#include <array>
#include <bit>

namespace troupe::sim {
namespace {

constexpr std::size_t page = 2 * mib;

#define DRIVER(name) entry_point<PFN_##name##_v10020>(#name)

/// A device of four pages, and a reservation of eight.
class virtual_memory : public fixture {
protected:
  void SetUp() override { start_reserved({.memory_bytes = 4 * page}); }

  void start_reserved(const settings& machine) {
    start(machine);
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    EXPECT_EQ(DRIVER(cuMemAddressReserve)(&base, 8 * page, 0, 0, 0), CUDA_SUCCESS);
  }

  CUresult create(std::size_t size) { return DRIVER(cuMemCreate)(&handle, size, &properties, 0); }

  [[nodiscard]] CUresult map(std::size_t offset, std::size_t size) const {
    return DRIVER(cuMemMap)(base + offset, size, 0, handle, 0);
  }

  [[nodiscard]] CUresult grant(std::size_t offset, std::size_t size, int device = 0) const {
    const CUmemAccessDesc rights{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return DRIVER(cuMemSetAccess)(base + offset, size, &rights, 1);
  }

  [[nodiscard]] CUresult unmap(std::size_t offset, std::size_t size) const {
    return DRIVER(cuMemUnmap)(base + offset, size);
  }

  void back(std::size_t offset, std::size_t size) {
    EXPECT_EQ(create(size), CUDA_SUCCESS);
    EXPECT_EQ(map(offset, size), CUDA_SUCCESS);
    EXPECT_EQ(grant(offset, size), CUDA_SUCCESS);
  }

  [[nodiscard]] void* at(std::size_t offset) const { return std::bit_cast<void*>(base + offset); }

  static void expect_refusal(CUresult result, const std::string& pattern) {
    EXPECT_EQ(result, CUDA_ERROR_INVALID_VALUE);
    expect_report(pattern);
  }

  CUmemAllocationProp properties{};
  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle handle = 0;
};

TEST_F(virtual_memory, work_spans_neighbouring_mappings) {
  back(0, page);
  back(page, page);
  fill(first, at(page - 2), 4, 5);
  EXPECT_EQ(download(first, at(page - 2), 4), bytes(4, 5));
  EXPECT_EQ(unmap(0, 2 * page), CUDA_SUCCESS);
  back(page, page);
  EXPECT_EQ(download(first, at(page), 2), bytes(2, 0xCD));
}

TEST_F(virtual_memory, pages_return_after_both_unmap_and_release) {
  back(0, 4 * page);
  const CUmemGenericAllocationHandle all = handle;
  EXPECT_EQ(DRIVER(cuMemRelease)(all), CUDA_SUCCESS);
  EXPECT_EQ(create(page), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CUDA(cudaGetLastError());
  EXPECT_EQ(unmap(0, 4 * page), CUDA_SUCCESS);

  back(0, page);
  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  EXPECT_EQ(in_use(0).device_bytes, page);
  EXPECT_EQ(DRIVER(cuMemRelease)(handle), CUDA_SUCCESS);
  EXPECT_EQ(in_use(0).device_bytes, 0U);

  EXPECT_EQ(in_use(0).address_ranges, 1U);
  EXPECT_EQ(DRIVER(cuMemAddressFree)(base, 8 * page), CUDA_SUCCESS);
  EXPECT_EQ(in_use(0).address_ranges, 0U);
}

TEST_F(virtual_memory, reports_work_on_a_hole_or_without_access) {
  back(0, page);
  fill(first, at(0), page + 1);
  expect_report("is not mapped");
  EXPECT_EQ(create(page), CUDA_SUCCESS);
  EXPECT_EQ(map(page, page), CUDA_SUCCESS);
  fill(first, at(0), page + 1);
  expect_report("never granted");
}

TEST_F(virtual_memory, reports_an_unmap_under_queued_work_and_then_the_work) {
  back(0, page);
  hold(first);
  fill(first, at(0), 256);
  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  expect_report("cuMemUnmap: .* still in use");
  release(first);
  EXPECT_EQ(cudaStreamSynchronize(first), cudaErrorIllegalAddress);
  expect_report("cudaMemsetAsync on stream 0 .* is not mapped");
}

TEST_F(virtual_memory, reports_bad_sizes_and_alignment) {
  CUdeviceptr other = 0;
  expect_refusal(DRIVER(cuMemAddressReserve)(&other, page + 1, 0, 0, 0), "not whole pages");
  expect_refusal(DRIVER(cuMemAddressReserve)(&other, page, 3, 0, 0), "power of two");
  expect_refusal(create(mib), "not whole pages");
  EXPECT_EQ(create(2 * page), CUDA_SUCCESS);
  expect_refusal(map(mib, 2 * page), "page boundary");
  expect_refusal(map(0, page), "cannot map a handle");
  expect_refusal(map(7 * page, 2 * page), "not inside a reservation");
  expect_refusal(DRIVER(cuMemMap)(base, page, page, handle, 0), "offset must be zero");
}

TEST_F(virtual_memory, reports_steps_out_of_order) {
  expect_refusal(grant(0, page), "whole mappings");
  expect_refusal(unmap(0, page), "whole mappings");
  back(0, 2 * page);
  expect_refusal(map(page, 2 * page), "already mapped");
  expect_refusal(unmap(0, page), "whole mappings");
  expect_refusal(DRIVER(cuMemAddressFree)(base, 8 * page), "still have pages mapped");
  expect_refusal(DRIVER(cuMemAddressFree)(base, page), "not exactly one reservation");
  EXPECT_EQ(DRIVER(cuMemRelease)(handle), CUDA_SUCCESS);
  expect_refusal(map(2 * page, 2 * page), "released");
}

TEST_F(virtual_memory, can_be_missing) {
  const auto offered = [] {
    int value = -1;
    entry_point<PFN_cuDeviceGetAttribute_v2000>("cuDeviceGetAttribute")(
        &value, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0);
    return value;
  };
  std::size_t granularity = 0;
  const auto ask_granularity = [&] {
    return DRIVER(cuMemGetAllocationGranularity)(&granularity, &properties,
                                                 CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  };
  EXPECT_EQ(offered(), 1);
  EXPECT_EQ(ask_granularity(), CUDA_SUCCESS);
  EXPECT_EQ(granularity, page);
  start({.virtual_memory = false});
  EXPECT_EQ(offered(), 0);
  EXPECT_EQ(ask_granularity(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(DRIVER(cuMemAddressReserve)(&base, page, 0, 0, 0), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(create(page), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(entry_point<void*>("cuNoSuchFunction"), nullptr);
}

TEST_F(virtual_memory, reports_bad_descriptions) {
  expect_refusal(DRIVER(cuMemCreate)(&handle, page, &properties, 1), "flags must be zero");
  expect_refusal(DRIVER(cuMemAddressReserve)(&base, page, 0, 0, 1), "flags must be zero");
  expect_refusal(DRIVER(cuMemMap)(base, page, 0, handle, 1), "flags must be zero");
  expect_refusal(DRIVER(cuMemAddressReserve)(&base, page / 2, 0, 0, 0), "not whole pages");
  properties.location.type = CU_MEM_LOCATION_TYPE_HOST;
  expect_refusal(create(page), "not a device");
  properties.type = CU_MEM_ALLOCATION_TYPE_INVALID;
  expect_refusal(create(page), "allocation type");
  const CUmemAccessDesc rights{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READ};
  EXPECT_EQ(DRIVER(cuMemSetAccess)(base, page, &rights, 1), CUDA_ERROR_NOT_SUPPORTED);
  expect_report("only reading and writing together");
}

TEST_F(virtual_memory, a_peer_needs_its_own_grant) {
  back(0, page);
  EXPECT_CUDA(cudaSetDevice(1));
  EXPECT_CUDA(cudaDeviceEnablePeerAccess(0, 0));
  cudaStream_t remote = make_stream();
  char* target = allocate(4);
  fill(remote, at(0), 4);
  expect_report("cudaMemsetAsync .* never granted to device 1");
  copy(remote, target, at(0), 4);
  expect_report("cudaMemcpyAsync .* never granted to device 1");
  EXPECT_CUDA(cudaMemcpyPeerAsync(target, 1, at(0), 0, 4, remote));
  EXPECT_EQ(peer_copies(), (peer_traffic{.staged = 1}));

  EXPECT_EQ(grant(0, page, 1), CUDA_SUCCESS);
  fill(remote, at(0), 4, 3);
  EXPECT_CUDA(cudaMemcpyPeerAsync(target, 1, at(0), 0, 4, remote));
  EXPECT_EQ(peer_copies(), (peer_traffic{.direct = 1, .staged = 1}));
  finish(remote);
  EXPECT_EQ(download(first, at(0), 4), bytes(4, 3));
}

TEST_F(virtual_memory, several_grants_succeed_or_fail_together) {
  const std::array<CUmemAccessDesc, 2> rights{
      {{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE},
       {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}}};
  for (const bool path : {true, false}) {
    start_reserved({.peer_access = path});
    EXPECT_EQ(create(page), CUDA_SUCCESS);
    EXPECT_EQ(map(0, page), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuMemSetAccess)(base, page, rights.data(), rights.size()),
              path ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE);
    fill(first, at(0), 1);
    EXPECT_CUDA(cudaSetDevice(1));
    fill(make_stream(), at(1), 1);
    EXPECT_EQ(take_violations().size(), path ? 0U : 2U);
  }
}

TEST_F(virtual_memory, is_unsafe_during_a_capture_except_on_a_relaxed_thread) {
  back(0, page);
  begin(first, cudaStreamCaptureModeGlobal);
  CUdeviceptr other = 0;
  for (const CUresult result :
       {DRIVER(cuMemAddressReserve)(&other, page, 0, 0, 0), create(page), map(page, page),
        grant(0, page), unmap(0, page), DRIVER(cuMemRelease)(handle),
        DRIVER(cuMemAddressFree)(base, 8 * page)})
    EXPECT_EQ(result, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_THAT(take_violations(), testing::SizeIs(7));
  end(first, cudaErrorStreamCaptureInvalidated);

  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  EXPECT_CUDA(cudaThreadExchangeStreamCaptureMode(&mode));
  begin(first, cudaStreamCaptureModeGlobal);
  back(page, page);
  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  end(first);
}

TEST_F(virtual_memory, reports_a_replay_on_unmapped_pages) {
  back(0, page);
  begin(first);
  fill(first, at(0), 1);
  cudaGraphExec_t graph = instantiate(end(first));
  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  EXPECT_CUDA(cudaGraphLaunch(graph, first));
  expect_report("cudaGraphLaunch on stream 0 writes .* is not mapped");
}

TEST_F(virtual_memory, reports_a_replay_on_pages_that_were_replaced) {
  start_reserved({});
  back(0, page);
  back(page, page);
  const auto replace = [&](std::size_t offset) {
    EXPECT_EQ(unmap(offset, page), CUDA_SUCCESS);
    back(offset, page);
  };
  for (const bool during_capture : {true, false}) {
    begin(first);
    fill(first, at(0), 1);
    replace(during_capture ? 0 : page);
    cudaGraphExec_t graph = instantiate(end(first));
    if (!during_capture) {
      EXPECT_CUDA(cudaGraphLaunch(graph, first));
      finish(first);
      replace(0);
    }
    EXPECT_CUDA(cudaGraphLaunch(graph, first));
    expect_report("have been unmapped since the graph was captured");
    finish(first);
  }
}

TEST_F(virtual_memory, lets_a_remappable_graph_replay_whenever_its_addresses_have_pages) {
  start_reserved({.remappable_graphs = true});
  back(0, page);
  begin(first);
  fill(first, at(0), 1);
  cudaGraphExec_t graph = instantiate(end(first));
  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  back(0, page);
  EXPECT_CUDA(cudaGraphLaunch(graph, first));
  finish(first);
  EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty());

  EXPECT_EQ(unmap(0, page), CUDA_SUCCESS);
  (void)cudaGraphLaunch(graph, first);
  expect_report("cudaGraphLaunch on stream 0 writes .* is not mapped");
}

TEST_F(virtual_memory, needs_addresses_and_a_working_device) {
  std::size_t granularity = 0;
  CUdeviceptr other = 0;
  EXPECT_EQ(DRIVER(cuMemAddressReserve)(&other, gib * gib, 0, 0, 0), CUDA_ERROR_OUT_OF_MEMORY);
  back(0, page);
  EXPECT_EQ(grant(0, page, 2), CUDA_ERROR_INVALID_DEVICE);
  properties.location.id = 2;
  EXPECT_EQ(create(page), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(DRIVER(cuMemGetAllocationGranularity)(&granularity, &properties,
                                                  CU_MEM_ALLOC_GRANULARITY_MINIMUM),
            CUDA_ERROR_INVALID_DEVICE);
  properties.location.id = 1;
  raise_fault(1);
  EXPECT_EQ(create(page), CUDA_ERROR_ILLEGAL_ADDRESS);
}

} // namespace
} // namespace troupe::sim
