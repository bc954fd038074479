#pragma once

// The allocators under test. Each keeps `live_blocks` slots, and `replace` frees the block in one,
// if there is any, before it allocates another.

#include "troupe/runtime.hpp"

#include <cuda_runtime_api.h>

#include <cub/util_allocator.cuh>

#include <array>
#include <cstddef>
#include <stdexcept>
#include <string>

namespace troupe::churn {

inline constexpr std::size_t live_blocks = 64;

class troupe_contender {
public:
  explicit troupe_contender(const config& settings)
      : runtime_(settings), stream_(runtime_.device("cuda:0").make_stream()) {}

  void replace(std::size_t slot, std::size_t bytes) {
    blocks_[slot] = {};
    blocks_[slot] = stream_.allocate(bytes);
  }

private:
  runtime runtime_;
  stream stream_;
  std::array<buffer, live_blocks> blocks_;
};

/// CUB at its best for this load: a bin for every power of two from 256 bytes up, and a cache with
/// no limit, so that once it is warm it never allocates from the driver.
class cub_contender {
public:
  cub_contender() {
    check(cudaSetDevice(0));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }

  cub_contender(const cub_contender&) = delete;
  cub_contender& operator=(const cub_contender&) = delete;

  ~cub_contender() {
    for (void* block : blocks_)
      if (block != nullptr)
        allocator_.DeviceFree(block);
    cudaStreamDestroy(stream_);
  }

  // Naming the device would be slower: CUB would then set it on every free.
  void replace(std::size_t slot, std::size_t bytes) {
    if (blocks_[slot] != nullptr)
      check(allocator_.DeviceFree(blocks_[slot]));
    check(allocator_.DeviceAllocate(&blocks_[slot], bytes, stream_));
  }

private:
  static void check(cudaError_t result) {
    if (result != cudaSuccess)
      throw std::runtime_error{std::string{"CUB: "} + cudaGetErrorName(result)};
  }

  cub::CachingDeviceAllocator allocator_{/*bin_growth=*/2, /*min_bin=*/8, /*max_bin=*/22};
  cudaStream_t stream_ = nullptr;
  std::array<void*, live_blocks> blocks_{};
};

} // namespace troupe::churn
