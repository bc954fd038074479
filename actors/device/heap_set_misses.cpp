// Serving a miss: the order of the attempts, and how much to take while the limit has room.

#include "actors/device/heap_miss.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

/// A heap that grows without freeing, as when a model loads, maps this share of that growth ahead.
constexpr std::size_t growth_ahead_share = 32;
constexpr std::size_t most_ahead = std::size_t{64} << 20;

/// Once the cache is this share of the peak, a huge block moves large mappings before it adds any.
constexpr std::size_t ample_cache_share = 5;
constexpr std::size_t huge_block = std::size_t{128} << 20;
constexpr std::size_t large_mapping = std::size_t{32} << 20;

} // namespace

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

status heap_set::grow(const miss& asked) {
  lend_since(asked.earlier_recalls); // The driver takes its time, and other streams need not wait.
  const growth_plan plan = source_.plan(asked.grower, asked.bytes, /*thorough=*/false);
  member& asking = asked.asking;
  if (std::exchange(asking.frees_at_growth, asked.own.frees()) != asked.own.frees())
    asking.unbroken_growth = 0;

  std::size_t ample_bytes = 0;
  if (!asked.for_graphs() && &asked.grower != central_) {
    if (source_.layout().paged)
      ample_bytes = std::min(asking.unbroken_growth / growth_ahead_share, most_ahead);
    move_large_mappings(asked, plan);
  }
  const std::size_t before = asked.own.held_bytes();
  const status grown = source_.grow(asked.grower, asked.bytes, plan, ample_bytes);
  asking.unbroken_growth += asked.own.held_bytes() - before;
  return grown;
}

heap_set::attempt heap_set::take_growth(const miss& asked, const status& grown) {
  if (!grown)
    return device_.fail(grown, "allocating " + format_bytes(asked.bytes));
  block* fresh = &asked.grower != &asked.own ? take_loan(asked) : asked.try_again();
  assert(fresh != nullptr);
  return fresh;
}

// A few huge blocks leave holes that fit nothing, and their mappings are cheap to move.
void heap_set::move_large_mappings(const miss& asked, const growth_plan& plan) {
  if (asked.bytes < huge_block || !source_.layout().paged)
    return;
  const memory_stats now = account_.snapshot();
  peak_used_bytes_ =
      std::max(peak_used_bytes_, now.reserved_bytes - now.cached_bytes + asked.bytes);
  const std::size_t after = now.reserved_bytes + plan.missing_bytes;
  const std::size_t ample = peak_used_bytes_ + peak_used_bytes_ / ample_cache_share;
  if (after <= ample)
    return;
  std::vector<extent> evicted;
  source_.evict(asked.own, after - ample, {.pages = plan.place, .mappings_under = large_mapping},
                evicted);
  source_.give_back(evicted);
}

} // namespace troupe::detail
