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
  const block* last_edge = nullptr;
  for (const auto& [begin, each] : runs_) {
    // Runs of one region that touch have been joined.
    if (last_edge != nullptr && last_edge->memory.end >= begin &&
        (last_edge->memory.end > begin || last_edge->below->base == each.lowest->base))
      return false;

    const block* below = nullptr;
    for (const block* at = each.lowest; at != nullptr; below = std::exchange(at, at->above)) {
      // Blocks tile their run up to its edge, and free neighbours have been merged.
      const bool tiles = at->below == below && at->memory.empty() == at->is_edge() &&
                         at->is_edge() == (at == each.edge) &&
                         at->memory.begin == (below != nullptr ? below->memory.end : begin);
      const bool merged = below == nullptr || at->state != block::free || below->state != at->state;
      const bool alike = at->is_edge() || (at->base == each.lowest->base &&
                                           at->size_class == each.lowest->size_class);
      if (!tiles || !merged || !alike || at->memory.size() % granule != 0 ||
          (binned.erase(at) != 0) != (at->state == block::free))
        return false;
      used += at->state == block::used ? at->memory.size() : 0;
      held += at->memory.size();
    }
    if ((last_edge = below) != each.edge)
      return false;
  }
  return binned.empty() && used == used_bytes_ && held == held_bytes_;
}

} // namespace troupe::detail
