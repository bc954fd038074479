#include "gpu.hpp"

#include "segments.hpp"

#include <string>

namespace troupe_torch {
namespace {

troupe_device* open_device(DeviceIndex index) {
  troupe_device* opened = nullptr;
  check(troupe_open_device(("cuda:" + std::to_string(index)).c_str(), &opened));
  return opened;
}

/// This also gives the calling thread its context, as PyTorch's first `cudaMalloc` would have.
cudaStream_t make_stream(DeviceIndex index) {
  const c10::cuda::CUDAGuard here{index};
  cudaStream_t made = nullptr;
  C10_CUDA_CHECK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return made;
}

} // namespace

gpu::gpu(CUDAAllocator& native, DeviceIndex index)
    : index(index), device(open_device(index)), highest_limit(stats().limit_bytes),
      source(std::make_shared<segment_source>(native, index, device, make_stream(index))),
      relay(make_stream(index)), pools(native, index, device, source) {}

troupe_stats gpu::stats() const {
  troupe_stats now{};
  check(troupe_get_stats(device, &now, sizeof now));
  return now;
}

std::vector<SegmentInfo> gpu::segments() const {
  std::vector<SegmentInfo> all = walk_segments(device, source->lent_segments());
  for (SegmentInfo& each : all)
    each.device = index;
  return all;
}

} // namespace troupe_torch
