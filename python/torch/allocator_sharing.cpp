// Memory that is not just one stream's on one GPU: pools, peers and other processes.

#include "allocator.hpp"

namespace troupe_torch {

void allocator::createOrIncrefPool(DeviceIndex index, MempoolId_t id,
                                   std::shared_ptr<CUDAAllocator> source) {
  gpu_at(index).pools.retain(id, std::move(source));
}

void allocator::beginAllocateToPool(DeviceIndex index, MempoolId_t id, pools::filter wants) {
  gpu_at(index).pools.begin(id, std::move(wants));
}

void allocator::endAllocateToPool(DeviceIndex index, MempoolId_t id) {
  gpu_at(index).pools.end(id);
  external_uses_.retry_frees();
}

void allocator::setUseOnOOM(DeviceIndex index, MempoolId_t id, bool on) {
  gpu_at(index).pools.set_spare(id, on);
}

void allocator::releasePool(DeviceIndex index, MempoolId_t id) {
  gpu_at(index).pools.release(id);
}

// Graph trees compare the deleters of these with `raw_deleter`.
caching::CheckpointDelta
allocator::setCheckpointPoolState(DeviceIndex index,
                                  std::shared_ptr<caching::AllocatorState> state) {
  caching::CheckpointDelta restored = native_.setCheckpointPoolState(index, std::move(state));
  for (c10::DataPtr& each : restored.dataptrs_allocd)
    TORCH_INTERNAL_ASSERT(each.compare_exchange_deleter(native_deleter_, &delete_tensor));
  return restored;
}

void allocator::enablePeerAccess(DeviceIndex index, DeviceIndex owner) {
  native_.enablePeerAccess(index, owner);
  check(troupe_grant_peer(gpu_at(owner).device, gpu_at(index).device));
}

// With no direct path, a plain copy cannot stage mapped pages through the host.
cudaError_t allocator::memcpyAsync(void* to, int to_gpu, const void* from, int from_gpu,
                                   std::size_t bytes, cudaStream_t stream, bool direct) {
  return direct || to_gpu == from_gpu
             ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream)
             : cudaMemcpyPeerAsync(to, to_gpu, from, from_gpu, bytes, stream);
}

caching::ShareableHandle allocator::shareIpcHandle(void*) {
  TORCH_CHECK(false, "troupe cannot share a CUDA tensor with another process. Send tensor.cpu() "
                     "instead, or do not install troupe in the process that sends.");
}

} // namespace troupe_torch
