// Serving a miss when the limit or the driver allows no more memory.

#include "actors/device/heap_miss.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

std::size_t bytes_in(const std::vector<extent>& mappings) noexcept {
  std::size_t bytes = 0;
  for (const extent each : mappings)
    bytes += each.size();
  return bytes;
}

} // namespace

heap_set::attempt heap_set::allocate_at_limit(const miss& asked, status refusal) {
  const bool driver_refused = refusal.native_code != 0;

  // A heap that is recalled even for a moment sends its next request, which then waits for all the
  // remapping. So those that have little to give are left alone at first.
  const auto has_large_cache = [&](const shared_heap& each) {
    return !each.is_set_aside() && unused_bytes(each) >= asked.least_useful_bytes();
  };
  const bool needs_all = driver_refused || source_.uses_segments() || is_hopeless(asked, 0);
  auto heaps = needs_all ? recall_spare() : recall_if(has_large_cache);
  if (!heaps)
    return delay::borrower;

  // Recalling may have brought blocks back to this heap too.
  recall(*asked.asking.shared);
  if (block* cached = asked.try_again())
    return cached;
  if (auto hopeless = needs_all ? is_hopeless(asked, returning_work_bytes(asked)) : std::nullopt)
    return *hopeless;
  if (block* moved = take_from_any_heap(asked, *heaps))
    return moved;

  // A segment that the reaper cannot free yet would serve nobody, so here any range comes first.
  const bool reaper_would_wait = source_.frees_by_reaper() && device_.may_be_busy();
  if (block* moved = reaper_would_wait ? take_any_range(asked, *heaps) : nullptr)
    return moved;

  // One that has become idle since then must stay, for the last resort to take.
  const growth_plan plan = source_.plan(asked.grower, asked.bytes, /*thorough=*/true);
  const spared keep{plan.place, reaper_would_wait ? asked.bytes : SIZE_MAX};
  const std::size_t wanted =
      driver_refused ? plan.missing_bytes : source_.shortfall(plan.missing_bytes);
  std::vector<extent> evicted = evict(*heaps, wanted, keep);
  if (const std::size_t found = bytes_in(evicted); found < wanted && !needs_all) {
    if (!(heaps = recall_spare())) {
      source_.give_back(evicted);
      return delay::borrower;
    }
    for (const extent each : evict(*heaps, wanted - found, keep))
      nofail([&] { evicted.push_back(each); });
  }
  lend_since(asked.earlier_recalls);
  source_.give_back(evicted);

  // A driver that has refused has no more until the reaper has been.
  if (!driver_refused || source_.leaving_bytes() == 0)
    refusal = source_.grow(asked.grower, asked.bytes, plan);
  if (refusal.code != status::out_of_memory)
    return take_growth(asked, refusal);
  return allocate_as_last_resort(asked, refusal, reaper_would_wait);
}

heap_set::attempt heap_set::allocate_as_last_resort(const miss& asked, status grown,
                                                    bool reaper_would_wait) {
  const auto heaps = recall_spare();
  if (!heaps)
    return delay::borrower;
  if (block* cached = asked.try_again())
    return cached;

  // Judged before the attempts below, since work that finishes during them would be missed by both.
  const bool work_holds_memory =
      returning_work_bytes(asked) != 0 ||
      std::ranges::any_of(members_,
                          [](const member& each) {
                            return !each.shared->is_set_aside() &&
                                   each.shared->dropped_bytes() != 0;
                          }) ||
      std::ranges::any_of(*heaps, [](const heap* each) { return each->busy_bytes() != 0; });

  if (source_.leaving_bytes() == 0)
    grown = grow_in_place_of_all(
        asked, *heaps, {.segments_from = reaper_would_wait ? asked.bytes : SIZE_MAX}, grown);
  if (grown.code != status::out_of_memory)
    return take_growth(asked, grown);
  if (source_.leaving_bytes() != 0 && (asked.from_task || !reaper_would_wait))
    return delay::reaper;
  if (block* moved = take_any_range(asked, *heaps))
    return moved;

  if (source_.leaving_bytes() != 0)
    return shortage{errc::would_block, "cached segments must be freed first, which waits for all "
                                       "queued work and for any capture to end"};
  if (work_holds_memory)
    return shortage{errc::would_block, "queued work still holds memory that may serve it"};
  if (grown.native_code != 0)
    return shortage{errc::out_of_memory, "the driver has no more [" + grown.text() + "]",
                    shortage::by_driver};
  return fragmentation(source_.layout());
}

/// That can also open up a tighter place, and so can the parts of pages that other heaps are left
/// with.
status heap_set::grow_in_place_of_all(const miss& asked, const std::vector<heap*>& heaps,
                                      spared keep, status refusal) {
  std::size_t changed = source_.give_back(evict(heaps, SIZE_MAX, keep));
  if (!asked.for_graphs() && source_.layout().paged)
    for (heap* each : heaps)
      changed += move_idle(*each, asked.grower, {.size_class = asked.size_class});
  if (changed == 0)
    return refusal;
  if (asked.grower.has_fit(asked.bytes))
    return {};
  return source_.grow(asked.grower, asked.bytes,
                      source_.plan(asked.grower, asked.bytes, /*thorough=*/true));
}

/// Such a request leaves the caches as they are, since no eviction could serve it.
std::optional<shortage> heap_set::is_hopeless(const miss& asked, std::size_t work_bytes) const {
  const memory_stats held = account_.snapshot();
  const std::size_t most = account_.limit_bytes() + work_bytes;
  const std::size_t kept = account_.kept_bytes();
  if (held.live_bytes + asked.bytes > most)
    return shortage{errc::out_of_memory, "it does not fit beside the live buffers"};
  if (kept + asked.bytes > most)
    return shortage{errc::out_of_memory,
                    "it does not fit beside the live buffers, reservations and guaranteed shares"};
  if (!asked.for_graphs() && kept + held.graph_bytes + asked.bytes > most)
    return shortage{errc::out_of_memory,
                    format_bytes(held.graph_bytes) + " are set aside in graph pools"};
  return std::nullopt;
}

/// A task's own temporaries will not come back in time to help it.
std::size_t heap_set::returning_work_bytes(const miss& asked) const noexcept {
  std::size_t bytes = 0;
  for (const member& each : members_)
    bytes += asked.from_task || each.shared->is_set_aside() ? 0 : each.shared->work_bytes();
  return bytes;
}

} // namespace troupe::detail
