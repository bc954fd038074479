// Serving a miss from the ranges of other heaps, which calls no driver.

#include "actors/device/heap_miss.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// A heap's first range for small blocks. Each later one is twice the last.
constexpr std::size_t first_small_loan = std::size_t{64} << 10;

/// A miss looks at so many idle heaps, and takes so many ranges from each, at most.
constexpr std::size_t most_idle_heaps = 16;
constexpr std::size_t most_ranges = 64;

heap::picker lowest(std::size_t bytes) {
  return [bytes](extent idle, std::size_t, const block&) {
    return extent{idle.begin, idle.begin + std::min(idle.size(), bytes)};
  };
}

} // namespace

block* heap_set::take_loan(const miss& asked) {
  const std::size_t loan =
      std::max({first_small_loan, 2 * asked.asking.small_loan_bytes, asked.bytes});
  const idle_search one_fit{
      .size_class = asked.size_class, .least_bytes = asked.bytes, .wanted_bytes = 1};
  if (move_idle(*central_, asked.own, one_fit, lowest(loan)) == 0)
    return nullptr;
  asked.asking.small_loan_bytes = std::min(loan, source_.layout().unit_bytes);
  return asked.try_again();
}

// It takes far more than the request, since a stream's turn is likely to need what the last one
// did.
block* heap_set::take_from_idle_heaps(const miss& asked) {
  const instant now = instant::clock::now();
  asked.asking.activity.look(now, asked.asking.shared->allocations());
  const heap_activity::verdict others = asked.asking.activity.note_miss(now, asked.asker);
  const bool small = source_.layout().is_small(asked.bytes);
  const std::size_t least_cache = std::max(2 * first_small_loan, asked.least_useful_bytes());

  std::vector<std::pair<std::size_t, member*>> lenders;
  for (member& each : members_) {
    each.activity.look(now, each.shared->allocations());
    if (const std::size_t bytes = unused_bytes(*each.shared);
        bytes >= least_cache && &each != &asked.asking && !each.shared->is_set_aside() &&
        each.activity.may_lend(others))
      lenders.emplace_back(bytes, &each);
  }
  std::ranges::stable_sort(lenders, std::greater{}, &std::pair<std::size_t, member*>::first);
  lenders.resize(std::min(lenders.size(), most_idle_heaps));

  // Any heap may have a part of a unit left over in each class. To take just that would only put
  // the two heaps' large blocks in each other's way.
  if (lenders.empty() || (!small && lenders.front().first < 2 * source_.layout().unit_bytes))
    return nullptr;

  const idle_search search{.size_class = asked.size_class,
                           .least_bytes = small ? 2 * first_small_loan : 0,
                           .most_looks = most_ranges,
                           .largest_first = true};
  for (const auto& [bytes, lender] : lenders) {
    heap* from = recall(*lender->shared);
    if (from == nullptr || from == &asked.grower)
      continue;
    if (const timeline* own = lender->shared->timeline; own && !own->stream->is_transient())
      pay_owed_fence(*from); // A transient stream's fence would wait for the whole device.
    if (move_idle(*from, asked.own, search) != 0)
      lender->activity.note_loss(now, asked.asker, asked.asking.activity);
  }
  return asked.try_again();
}

block* heap_set::take_fitting_range(const miss& asked, const std::vector<heap*>& heaps,
                                    bool of_any_class) {
  const idle_search one_fit{.size_class =
                                of_any_class ? std::nullopt : std::optional{asked.size_class},
                            .least_bytes = asked.bytes,
                            .wanted_bytes = 1};
  const bool whole = !of_any_class && !asked.for_graphs(); // To spare its next requests a message.
  for (heap* each : heaps)
    if (move_idle(*each, asked.own, one_fit, whole ? nullptr : lowest(asked.bytes)) != 0)
      return of_any_class ? asked.own.allocate_in_any_class(asked.bytes) : asked.try_again();
  return nullptr;
}

block* heap_set::take_any_range(const miss& asked, const std::vector<heap*>& heaps) {
  if (block* cached = asked.own.allocate_in_any_class(asked.bytes))
    return cached;
  gather_ends(heaps, *central_, {});
  return take_fitting_range(asked, heaps, /*of_any_class=*/true);
}

/// Whether active or not. It sorts the heaps by their caches, largest first.
block* heap_set::take_from_any_heap(const miss& asked, std::vector<heap*>& heaps) {
  std::ranges::stable_sort(heaps, std::greater{},
                           [](const heap* each) { return each->spare_bytes(); });
  if (block* moved = take_fitting_range(asked, heaps, /*of_any_class=*/false))
    return moved;
  if (!asked.for_graphs())
    gather_ends(heaps, asked.own, {.size_class = asked.size_class, .wanted_bytes = asked.bytes});
  return asked.try_again();
}

} // namespace troupe::detail
