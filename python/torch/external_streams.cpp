#include "external_streams.hpp"

#include <algorithm>

namespace troupe_torch {

void external_uses::add(void* pointer, cudaStream_t external, DeviceIndex gpu, cudaStream_t relay) {
  const std::lock_guard held{mutex_};
  uses_[pointer][external] = {gpu, relay};
  count_ = uses_.size();
}

void external_uses::retry_frees() {
  const std::lock_guard held{mutex_};
  std::erase_if(waiting_, [this](const auto& each) { return try_free(each.first, each.second); });
}

void external_uses::free_after_uses(troupe_device* owner, void* pointer) {
  const std::lock_guard held{mutex_};
  if (!try_free(owner, pointer))
    waiting_.emplace_back(owner, pointer);
}

bool external_uses::try_free(troupe_device* owner, void* pointer) {
  if (const auto found = uses_.find(pointer); found != uses_.end()) {
    if (std::ranges::any_of(found->second,
                            [](const auto& each) { return is_capturing(each.first); }))
      return false;
    for (const auto& [external, by] : found->second) {
      const c10::cuda::CUDAGuard here{by.gpu};
      cudaEvent_t reached = nullptr;
      C10_CUDA_CHECK(cudaEventCreateWithFlags(&reached, cudaEventDisableTiming));
      C10_CUDA_CHECK(cudaEventRecord(reached, external));
      C10_CUDA_CHECK(cudaStreamWaitEvent(by.relay, reached, 0));
      C10_CUDA_CHECK(cudaEventDestroy(reached));
      check(troupe_record_stream(owner, pointer, by.relay));
    }
    uses_.erase(found);
    count_ = uses_.size();
  }
  check(troupe_free(owner, pointer));
  return true;
}

} // namespace troupe_torch
