#pragma once

#include "actors/heap/block.hpp"
#include "troupe/stats.hpp"

#include <cstddef>
#include <string>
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
    /// Pages of a region or a sparse buffer.
    static segment of_pages(extent pages, std::string label,
                            block_info::state_type state = block_info::live) {
      const piece all{pages, state == block_info::live ? pages.size() : 0, state,
                      block_purpose::paged};
      return {nullptr, pages.begin, false, {all}, std::move(label)};
    }

    const block_owner* heap; ///< The first that has a part of it. Null if it has a `label`.
    const std::byte* base;
    bool for_small_blocks;
    std::vector<piece> pieces; ///< All of it, by address.
    std::string label{};
  };

  std::vector<segment> segments;
  std::vector<eviction_info> evictions{};
  std::size_t recorded = 0; ///< The recorder's position at that instant.
};

} // namespace troupe::detail
