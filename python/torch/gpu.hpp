#pragma once

#include "pools.hpp"
#include "segment_source.hpp"
#include "statistics.hpp"

#include <memory>

namespace troupe_torch {

/// All that the allocator keeps for one GPU. It is made at the GPU's first use, and never
/// destroyed.
struct gpu {
  gpu(CUDAAllocator& native, DeviceIndex index);

  [[nodiscard]] troupe_stats stats() const;

  /// troupe's segments, less the memory that PyTorch lists as its pools'.
  [[nodiscard]] std::vector<SegmentInfo> segments() const;

  const DeviceIndex index;
  troupe_device* const device;
  const std::size_t highest_limit; ///< TROUPE_LIMIT, which no memory fraction can raise.
  const std::shared_ptr<segment_source> source;
  CUstream_st* const relay; ///< Follows external streams, for troupe to wait for in their place.

  troupe_torch::pools pools;
  statistics figures{device};

  /// troupe's count of driver calls when the history last looked at the segments.
  std::atomic<std::uint64_t> segments_recorded_at{0};
};

} // namespace troupe_torch
