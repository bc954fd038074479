#pragma once

// What the parts of `heap_set` that serve a miss have in common.

#include "actors/device/heap_set.hpp"

#include <algorithm>

namespace troupe::detail {

/// A request that its own heap's free blocks cannot serve.
struct heap_set::miss : request {
  [[nodiscard]] bool for_graphs() const noexcept { return asking.shared->is_set_aside(); }
  [[nodiscard]] block* try_again() const { return own.allocate_any_fit(bytes); }

  /// A smaller cache is not worth a recall.
  [[nodiscard]] std::size_t least_useful_bytes() const noexcept { return bytes / 64; }

  member& asking;
  heap& own;
  heap& grower; ///< The central heap for small blocks, whose pages are shared out. Otherwise `own`.
  std::uint8_t size_class;
  std::size_t earlier_recalls; ///< The heaps that are recalled after those are for this miss alone.
};

/// Cached or pending.
inline std::size_t unused_bytes(const shared_heap& shared) noexcept {
  return shared.held_bytes() - std::min(shared.held_bytes(), shared.kept_bytes());
}

} // namespace troupe::detail
