#include "segment_source.hpp"

#include "tenant.hpp"

#include <c10/cuda/CUDAGraphsC10Utils.h>

namespace troupe_torch {

void* segment_source::raw_alloc(std::size_t bytes) {
  void* segment = nullptr;
  const troupe_status status =
      allocate_block(index_, device_, bytes, idle_, /*external=*/false, segment);
  if (is_shortage(status)) {
    refusal = troupe_last_error();
    return nullptr;
  }
  check(status);
  if (tenant::current != nullptr) // troupe may be clearing another tenant's bytes there.
    wait_for_idle_stream();
  const std::lock_guard held{mutex_};
  lent_.insert(segment);
  lent_bytes_ += bytes;
  return segment;
}

// A replay tells no allocator what it touches, so PyTorch counts on the wait that cudaFree makes.
void segment_source::raw_delete(void* segment) {
  const c10::cuda::CUDAGuard here{index_};
  C10_CUDA_CHECK(cudaDeviceSynchronize());
  troupe_allocation found{};
  TORCH_INTERNAL_ASSERT(troupe_find_allocation(segment, &found, sizeof found) && has_lent(found));
  if (served_a_tenant) { // troupe knows only whom the segment was charged to.
    C10_CUDA_CHECK(cudaMemsetAsync(segment, 0, found.requested_bytes, idle_));
    wait_for_idle_stream();
  }
  check(troupe_free(device_, segment));
  const std::lock_guard held{mutex_};
  lent_.erase(segment);
  lent_bytes_ -= found.requested_bytes;
}

void segment_source::wait_for_idle_stream() const {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed{cudaStreamCaptureModeRelaxed};
  C10_CUDA_CHECK(cudaStreamSynchronize(idle_));
}

std::set<void*> segment_source::lent_segments() {
  const std::lock_guard held{mutex_};
  return lent_;
}

} // namespace troupe_torch
