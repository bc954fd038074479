// Serving a miss: the order of the attempts.

#include "actors/device/heap_miss.hpp"

#include <cassert>

namespace troupe::detail {

heap_set::attempt heap_set::allocate(shared_heap& shared, const request& wanted) {
  assert(wanted.bytes <= max_limit);
  heap* own = recall(shared);
  if (own == nullptr)
    return delay::borrower;
  if (block* cached = own->allocate_any_fit(wanted.bytes))
    return cached;

  // What a graph's pool takes is lost to the others for good, so it gets mappings of its own.
  const heap_layout layout = source_.layout();
  const miss asked{wanted,
                   member_of(shared),
                   *own,
                   layout.is_small(wanted.bytes) && !shared.is_set_aside() ? *central_ : *own,
                   layout.size_class_of(wanted.bytes),
                   recalled_.size()};
  if (block* lent = &asked.grower != own ? take_loan(asked) : nullptr)
    return lent;
  if (asked.for_carve_out) {
    auto heaps = recall_spare();
    if (!heaps)
      return delay::borrower;
    if (block* moved = take_from_any_heap(asked, *heaps))
      return moved;
  } else if (block* moved = asked.for_graphs() ? nullptr : take_from_idle_heaps(asked)) {
    return moved;
  }

  const status grown = grow(asked);
  if (grown.code == status::out_of_memory)
    return allocate_at_limit(asked, grown);
  return take_growth(asked, grown);
}

heap_set::attempt heap_set::take_growth(const miss& asked, const status& grown) {
  if (!grown)
    return device_.fail(grown, "allocating " + format_bytes(asked.bytes));
  block* fresh = &asked.grower != &asked.own ? take_loan(asked) : asked.try_again();
  assert(fresh != nullptr);
  return fresh;
}

} // namespace troupe::detail
