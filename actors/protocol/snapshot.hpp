#pragma once

#include "actors/protocol/block.hpp"

#include <cstddef>
#include <vector>

namespace troupe::detail {

/// A device's main memory at one instant.
struct snapshot {
  struct piece {
    enum state_type : std::uint8_t { live, pending, cached };

    extent memory;
    std::size_t requested_bytes;
    state_type state;
    block_purpose purpose;
  };

  /// One allocation of the driver's, or one run of mapped pages.
  struct segment {
    const home* heap;
    bool for_small_blocks;
    std::vector<piece> pieces; ///< All of it, by address.
  };

  std::vector<segment> segments;
  std::size_t recorded = 0; ///< The recorder's position at that instant.
};

} // namespace troupe::detail
