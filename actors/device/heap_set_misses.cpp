// Finding memory for a heap that is short.

#include "actors/device/heap_set.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

/// A heap's first range for small blocks. Each later one is twice the last.
constexpr std::size_t first_small_loan = std::size_t{64} << 10;

/// A cache that is less than this share of a request is not worth a recall.
constexpr std::size_t least_useful_share = 64;

/// A miss looks at so many idle heaps, and takes so many ranges from each, at most.
constexpr std::size_t most_idle_heaps = 16;
constexpr std::size_t most_ranges = 64;

/// A heap that grows without freeing, as when a model loads, maps this share of that growth ahead.
constexpr std::size_t growth_ahead_share = 32;
constexpr std::size_t most_ahead = std::size_t{64} << 20;

/// Once the cache is this share of the peak, a huge block moves large mappings before it adds any.
constexpr std::size_t ample_cache_share = 5;
constexpr std::size_t huge_block = std::size_t{128} << 20;
constexpr std::size_t large_mapping = std::size_t{32} << 20;

/// Whether a call that waits for the device might wait for queued work, the host's too.
bool may_be_busy(const device_state& device) noexcept {
  bool busy = false;
  device.streams.for_each([&](const stream_state& stream) {
    busy = busy || !stream.timeline.finished.reached(stream.timeline.submitted()) ||
           (stream.has_host_launches() && stream.handle_count() != 0);
  });
  return busy;
}

/// Cached or pending.
std::size_t unused_bytes(const shared_heap& shared) noexcept {
  return shared.held_bytes() - std::min(shared.held_bytes(), shared.kept_bytes());
}

heap::picker lowest(std::size_t bytes) {
  return [bytes](extent idle, std::size_t, const block&) {
    return extent{idle.begin, idle.begin + std::min(idle.size(), bytes)};
  };
}

} // namespace

struct heap_set::miss : request {
  [[nodiscard]] bool for_graphs() const noexcept { return asking.shared->is_set_aside(); }
  [[nodiscard]] block* try_again() const { return own.allocate_any_fit(bytes); }

  member& asking;
  heap& own;
  heap& grower; ///< The central heap for small blocks, whose pages are shared out. Otherwise `own`.
  std::uint8_t size_class;
  std::size_t earlier_recalls; ///< The heaps that are recalled after those are for this miss alone.
};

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
  if (!asked.for_graphs())
    move_large_mappings(asked);

  const status grown = grow(asked, /*under_pressure=*/false);
  if (grown.code == status::out_of_memory)
    return allocate_under_pressure(asked, grown);
  return take_growth(asked, grown);
}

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
  for (member& each : members_)
    each.activity.look(now, each.shared->allocations());
  const heap_activity::verdict others = asked.asking.activity.note_miss(now, asked.asker);
  const bool small = source_.layout().is_small(asked.bytes);
  const std::size_t least_cache = std::max(2 * first_small_loan, asked.bytes / least_useful_share);

  std::vector<std::pair<std::size_t, member*>> lenders;
  for (member& each : members_)
    if (const std::size_t bytes = unused_bytes(*each.shared);
        bytes >= least_cache && &each != &asked.asking && !each.shared->is_set_aside() &&
        each.activity.may_lend(others))
      lenders.emplace_back(bytes, &each);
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

// A few huge blocks leave holes that fit nothing, and their mappings are cheap to move.
void heap_set::move_large_mappings(const miss& asked) {
  if (asked.bytes < huge_block || !source_.layout().paged)
    return;
  const memory_stats now = account_.snapshot();
  peak_used_bytes_ =
      std::max(peak_used_bytes_, now.reserved_bytes - now.cached_bytes + asked.bytes);
  const auto plan = source_.plan(asked.own, asked.bytes, /*thorough=*/false);
  const std::size_t after = now.reserved_bytes + (plan ? plan->missing_bytes : asked.bytes);
  const std::size_t ample = peak_used_bytes_ + peak_used_bytes_ / ample_cache_share;
  if (after <= ample)
    return;
  lend_since(asked.earlier_recalls);
  std::vector<extent> evicted;
  source_.evict(asked.own, after - ample,
                {.pages = plan ? plan->place : extent{}, .mappings_under = large_mapping}, evicted);
  source_.give_back(std::move(evicted));
}

status heap_set::grow(const miss& asked, bool under_pressure) {
  member& asking = asked.asking;
  if (std::exchange(asking.frees_at_growth, asked.own.frees()) != asked.own.frees())
    asking.unbroken_growth = 0;
  growth_terms terms{.thorough = under_pressure};
  if (!under_pressure && !asked.for_graphs() && &asked.grower != central_)
    terms.ample_bytes = std::min(asking.unbroken_growth / growth_ahead_share, most_ahead);
  if (!under_pressure) // The driver takes its time, and other streams need not wait for that.
    lend_since(asked.earlier_recalls);
  const std::size_t before = asked.own.held_bytes();
  const status grown = source_.grow(asked.grower, asked.bytes, terms);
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

// A heap that is recalled even for a moment sends its next request, which then waits for all the
// remapping. So those that have little to give are left alone at first.
std::optional<heap_set::attempt> heap_set::allocate_from_large_caches(const miss& asked) {
  auto heaps = recall_if([&](const shared_heap& each) {
    return !each.is_set_aside() && unused_bytes(each) >= asked.bytes / least_useful_share;
  });
  if (!heaps)
    return delay::borrower;
  if (block* moved = take_from_any_heap(asked, *heaps))
    return moved;
  const status grown = grow_in_place_of_enough(asked, *heaps, {}, /*driver_refused=*/false);
  if (grown.code == status::out_of_memory)
    return std::nullopt;
  return take_growth(asked, grown);
}

heap_set::attempt heap_set::allocate_under_pressure(const miss& asked, status grown) {
  if (source_.layout().paged && grown.native_code == 0 && !is_hopeless(asked, 0))
    if (auto served = allocate_from_large_caches(asked))
      return *served;
  auto heaps = recall_spare();
  if (!heaps)
    return delay::borrower;

  // Recalling may have brought blocks back to this heap too.
  recall(*asked.asking.shared);
  if (block* cached = asked.try_again())
    return cached;

  // A task's own temporaries will not come back in time to help it.
  std::size_t work_bytes = 0;
  bool work_holds_memory = false;
  for (const member& each : members_) {
    if (each.shared->is_set_aside())
      continue;
    work_bytes += asked.from_task ? 0 : each.shared->work_bytes();
    work_holds_memory = work_holds_memory || each.shared->dropped_bytes() != 0;
  }
  if (auto hopeless = is_hopeless(asked, work_bytes))
    return *hopeless;

  // Judged before the attempts below, since work that finishes during them would be missed by both.
  work_holds_memory =
      work_holds_memory || work_bytes != 0 ||
      std::ranges::any_of(*heaps, [](const heap* each) { return each->busy_bytes() != 0; });

  if (block* moved = take_from_any_heap(asked, *heaps))
    return moved;

  // A segment that the reaper cannot free yet would serve nobody, so here any range comes first.
  const bool reaper_would_wait = source_.frees_by_reaper() && may_be_busy(device_);
  if (block* moved = reaper_would_wait ? take_any_range(asked, *heaps) : nullptr)
    return moved;

  // One that has become idle since then must stay, to be taken below.
  const spared keep{.segments_from = reaper_would_wait ? asked.bytes : SIZE_MAX};
  grown = grow_in_place_of_enough(asked, *heaps, keep, grown.native_code != 0);
  if (grown.code == status::out_of_memory && !recall_spare())
    return delay::borrower;
  if (grown.code == status::out_of_memory && source_.leaving_bytes() == 0)
    grown = grow_in_place_of_all(asked, *heaps, keep, grown);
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

/// Spares the pages that the block would lie on. It lends the heaps that this miss has recalled.
status heap_set::grow_in_place_of_enough(const miss& asked, const std::vector<heap*>& heaps,
                                         spared keep, bool driver_refused) {
  const auto plan = source_.plan(asked.grower, asked.bytes, /*thorough=*/true);
  const std::size_t missing =
      plan ? plan->missing_bytes : round_up(asked.bytes, source_.layout().unit_bytes);
  std::vector<extent> evicted = evict(heaps, driver_refused ? missing : source_.shortfall(missing),
                                      {plan ? plan->place : extent{}, keep.segments_from});
  lend_since(asked.earlier_recalls);
  source_.give_back(std::move(evicted));
  if (driver_refused && source_.leaving_bytes() != 0)
    return {status::out_of_memory}; // It has no more until the reaper has been.
  return grow(asked, /*under_pressure=*/true);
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
  return asked.grower.has_fit(asked.bytes) ? status{} : grow(asked, /*under_pressure=*/true);
}

} // namespace troupe::detail
