#pragma once

#include "actors/heap/block.hpp"
#include "troupe/stats.hpp"

#include <cstddef>
#include <vector>

namespace troupe::detail {

/// A device's main memory at one instant.
struct snapshot {
  struct piece {
    using enum block_info::state_type;

    extent memory;
    std::size_t requested_bytes;
    block_info::state_type state;
    block_purpose purpose;
    void* native_stream = nullptr; ///< Of the heap that has it.
  };

  /// One allocation of the driver's, or one run of mapped pages.
  struct segment {
    const block_owner* heap; ///< The first that has a part of it.
    const std::byte* base;
    bool for_small_blocks;
    std::vector<piece> pieces; ///< All of it, by address.
  };

  std::vector<segment> segments;
  std::size_t recorded = 0; ///< The recorder's position at that instant.
};

} // namespace troupe::detail
