// The invariants of a heap, as a check.

#include "actors/heap/heap.hpp"

#include <set>

namespace troupe::detail {

bool heap::is_consistent() const {
  std::set<const block*> binned;
  const auto list = [&](const free_bins& bins, const partition* within) {
    bins.find(0, [&](const block& each) {
      return each.partition != within || !binned.insert(&each).second;
    });
  };
  for (const free_bins& bins : size_classes_)
    list(bins, nullptr);
  for (const auto& [whole, each] : partitions_)
    list(each.bins, &each);
  std::map<const partition*, std::pair<std::size_t, std::size_t>> counted; // Held, and free.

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
      const bool merged =
          below == nullptr || at->state != block::free || !below->is_free_in(at->partition);
      const bool alike = at->is_edge() || (at->base == each.lowest->base &&
                                           at->size_class == each.lowest->size_class);
      if (!tiles || !merged || !alike || at->memory.size() % granule != 0 ||
          (binned.erase(at) != 0) != (at->state == block::free))
        return false;
      used += at->state == block::used ? at->memory.size() : 0;
      held += at->memory.size();
      counted[at->partition].first += at->memory.size();
      counted[at->partition].second += at->state == block::free ? at->memory.size() : 0;
    }
    if ((last_edge = below) != each.edge)
      return false;
  }
  for (const auto& [whole, each] : partitions_)
    if (counted[&each] != std::pair{each.held_bytes, each.free_bytes})
      return false;
  return binned.empty() && used == used_bytes_ && held == held_bytes_ &&
         counted[nullptr].second == spare_bytes();
}

} // namespace troupe::detail
