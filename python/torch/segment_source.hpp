#pragma once

#include "forwarding_allocator.hpp"

#include <mutex>
#include <set>
#include <string>

namespace troupe_torch {

/// Takes the place of `cudaMalloc` and `cudaFree` under PyTorch's pools on one GPU, so that their
/// memory counts towards troupe's limit and budgets. PyTorch calls only these three functions, and
/// holds its own lock meanwhile.
class segment_source final : public forwarding_allocator {
public:
  /// `idle` has no work between calls, so a segment that is allocated on it is fit for every
  /// stream.
  segment_source(CUDAAllocator& native, DeviceIndex index, troupe_device* device, cudaStream_t idle)
      : forwarding_allocator(native), index_(index), device_(device), idle_(idle) {}

  /// Null for a shortage.
  void* raw_alloc(std::size_t bytes) override;
  void* raw_alloc_with_stream(std::size_t bytes, cudaStream_t) override { return raw_alloc(bytes); }
  void raw_delete(void* segment) override;

  /// A segment has the address of its first tensor, so only this tells the two apart.
  [[nodiscard]] bool has_lent(const troupe_allocation& block) const noexcept {
    return block.stream == idle_;
  }

  [[nodiscard]] std::size_t lent_bytes() const noexcept { return lent_bytes_; }
  [[nodiscard]] std::set<void*> lent_segments();

  /// Why this thread was last refused a segment. PyTorch's message would blame the driver.
  static inline thread_local std::string refusal;

  /// Set once a pool has given a tenant a tensor.
  std::atomic<bool> served_a_tenant{false};

private:
  void wait_for_idle_stream() const;

  DeviceIndex index_;
  troupe_device* device_;
  cudaStream_t idle_;
  std::atomic<std::size_t> lent_bytes_{0};
  std::mutex mutex_;
  std::set<void*> lent_;
};

} // namespace troupe_torch
