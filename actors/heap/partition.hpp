#pragma once

#include "actors/heap/free_bins.hpp"
#include "actors/sync/figure.hpp"

#include <atomic>
#include <cstddef>
#include <memory>

namespace troupe::detail {

/// The memory that is set aside for one reservation or guaranteed share. It lies in a partition of
/// each heap that has some of it, and this is what those partitions share.
///
/// Its excess is the bytes that they hold, less its size. Whoever holds one of the heaps changes it
/// along with that partition, and the device actor does for a new size. Each byte of it is given up
/// by one atomic step, so holders of several heaps never give up too much between them.
class carve_out {
public:
  /// Below zero if it holds less than its size.
  [[nodiscard]] std::ptrdiff_t excess_bytes() const noexcept { return excess_; }
  void add_excess(std::size_t bytes) noexcept { excess_ += static_cast<std::ptrdiff_t>(bytes); }
  void cut_excess(std::size_t bytes) noexcept { excess_ -= static_cast<std::ptrdiff_t>(bytes); }

  /// Cuts the excess, if there is that much.
  [[nodiscard]] bool try_give_up(std::size_t bytes) noexcept {
    const auto amount = static_cast<std::ptrdiff_t>(bytes);
    for (std::ptrdiff_t excess = excess_; excess >= amount;)
      if (excess_.compare_exchange_weak(excess, excess - amount))
        return true;
    return false;
  }

  /// Whether a block that comes back could serve a waiter, so that the device actor must hear of
  /// it. That actor recalls the heaps after it has made this true, and so misses no block.
  [[nodiscard]] bool returns_matter() const noexcept { return excess_ > 0 || has_waiters.get(); }

  figure<bool> has_waiters;

private:
  std::atomic<std::ptrdiff_t> excess_{0};
};

/// One heap's part of a carve-out. It belongs to whoever holds that heap.
struct partition {
  std::shared_ptr<carve_out> whole;
  free_bins bins{0};
  std::size_t held_bytes = 0; ///< Used or free.
  std::size_t free_bytes = 0;
  unsigned misses = 0;
  bool ended = false;
};

} // namespace troupe::detail
