// The invariants of a heap, as a check.

#include "actors/heap/heap.hpp"

#include <set>

namespace troupe::detail {

bool heap::is_consistent() const {
  std::set<const block*> binned;
  for (const free_bins& bins : size_classes_)
    bins.find(0, [&](const block& each) { return !binned.insert(&each).second; });

  std::size_t used = 0;
  std::size_t held = 0;
  std::size_t gaps = 0;
  for (const auto& [base, lowest] : regions_) {
    const block* below = nullptr;
    for (const block* at = lowest; at != nullptr; below = std::exchange(at, at->above)) {
      // Blocks tile their region, and two neighbours that are not in use have been merged.
      const bool tiles = at->below == below && at->base == base && !at->memory.empty() &&
                         at->memory.begin == (below != nullptr ? below->memory.end : base);
      const bool merged = below == nullptr || at->state == block::used || at->state != below->state;

      // A free block is in a bin, and a gap is whole pages and is in the map of gaps.
      const bool is_gap = at->state == block::unmapped;
      const bool listed = (binned.erase(at) != 0) == (at->state == block::free) &&
                          unmapped_.contains(at->memory.begin) == is_gap;
      if (!tiles || !merged || !listed || at->size_class != lowest->size_class ||
          at->memory.size() % (is_gap ? layout_.unit_bytes : granule) != 0)
        return false;
      used += at->state == block::used ? at->memory.size() : 0;
      held += is_gap ? 0 : at->memory.size();
      gaps += is_gap ? 1 : 0;
    }
  }
  return binned.empty() && gaps == unmapped_.size() && used == used_bytes_ && held == held_bytes_;
}

} // namespace troupe::detail
