// Keeping each carve-out at its size.

#include "actors/device/carve_outs.hpp"

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

std::size_t excess_of(const carve_out& whole) noexcept {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(whole.excess_bytes(), 0));
}

std::size_t shortfall_of(const carve_out& whole) noexcept {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(-whole.excess_bytes(), 0));
}

} // namespace

void carve_outs::set_size(const budget_state& owner, std::size_t bytes) noexcept {
  if (bytes == 0 && !has(&owner) && owner.guaranteed_bytes.get() == 0)
    return;
  entry& own = nofail([&]() -> entry& { return entries_[owner.carve_out.get()]; });
  own.whole = owner.carve_out;
  if (owner.is_reservation())
    own.parent = owner.parent->carve_out;
  else
    nofail([&] { may_have_excess_.insert(&own); });
  own.whole->add_excess(std::exchange(own.size_bytes, bytes) - bytes);
  note_change(own);
}

void carve_outs::end(const budget_state& owner) noexcept {
  set_size(owner, 0);
  if (entry* own = find(owner.carve_out.get()))
    own->ended = true;
}

void carve_outs::add_range(const budget_state& reservation, block& range) noexcept {
  if (entry* lender = range.partition != nullptr ? find(range.partition->whole.get()) : nullptr)
    note_change(*lender);
  entry& own = entries_.at(reservation.carve_out.get());
  const part stored = open(own, store());
  stored.in.set_aside(range, stored.own);
  stored.in.free(range);
  note_change(own);
  memory_.publish();
}

bool carve_outs::settle() {
  if (changed_.empty())
    return true;
  std::vector<entry*> changed;
  bool all_back = true;
  std::erase_if(changed_, [&](entry* each) {
    if (!each->ended && each->whole->excess_bytes() == 0 && each->awaited_bytes == 0) {
      short_.erase(each);
      return true;
    }
    changed.push_back(each);
    all_back = recall(*each) && all_back;
    return false;
  });
  if (!all_back)
    return false;

  // What one gives up, another may be short of.
  for (entry* each : changed)
    if (each->ended)
      dissolve(*each);
  for (entry* each : changed_)
    trim(*each);
  memory_.publish();

  // Whoever has just offered its memory in an exchange gets it back before a new share does.
  changed.assign(changed_.begin(), changed_.end());
  std::ranges::sort(changed, {}, [](const entry* each) {
    return std::pair{each->parent == nullptr, each->awaited_bytes == 0};
  });
  bool nothing_is_left = false;
  for (entry* each : changed) {
    if (nothing_is_left && awaiting_.empty() && shortfall_of(*each->whole) != 0)
      nofail([&] { short_.insert(each); });
    else if (refill(*each))
      nothing_is_left = nothing_is_left || (awaiting_.empty() && short_.contains(each));
    else
      return false;
    changed_.erase(each);
  }
  return true;
}

bool carve_outs::repack_shares() {
  if (!memory_.recall_all())
    return false;
  for (entry* each : may_have_excess_) {
    release_all(*each);
    note_change(*each);
  }
  memory_.trim(*memory_.recall_spare());
  return settle();
}

void carve_outs::memory_changed() noexcept {
  for (entry* each : short_)
    note_change(*each);
  for (entry* each : awaiting_)
    note_change(*each);
}

std::size_t carve_outs::missing_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const entry* each : short_)
    bytes += shortfall_of(*each->whole);
  return bytes;
}

bool carve_outs::is_any_on_its_way() const noexcept {
  bool found = false;
  account_.heaps.for_each([&](const shared_heap& each) {
    found = found || (each.dropped_bytes() != 0 && !each.is_set_aside());
  });
  return found;
}

carve_outs::entry* carve_outs::find(const carve_out* whole) noexcept {
  const auto found = entries_.find(whole);
  return found != entries_.end() ? &found->second : nullptr;
}

shared_heap& carve_outs::store() noexcept {
  if (store_ == nullptr)
    store_ = nofail([this] { return &memory_.add_heap(reuse_rule::once_finished, nullptr); });
  return *store_;
}

bool carve_outs::recall(const entry& of) {
  bool all_back = memory_.recall(store()) != nullptr;
  for (shared_heap* each : of.heaps)
    all_back = memory_.recall(*each) != nullptr && all_back;
  return all_back;
}

carve_outs::part carve_outs::open(entry& of, shared_heap& shared) noexcept {
  if (std::ranges::find(of.heaps, &shared) == of.heaps.end()) {
    nofail([&] { shared.recalled_heap().open_partition(of.whole); });
    nofail([&] { of.heaps.push_back(&shared); });
  }
  return part_of(of, shared);
}

carve_outs::part carve_outs::part_of(const entry& of, shared_heap& shared) noexcept {
  heap& in = shared.recalled_heap();
  return {in, *in.partition_of(*of.whole)};
}

std::size_t carve_outs::free_bytes(const entry& of) noexcept {
  std::size_t bytes = 0;
  for (shared_heap* each : of.heaps)
    bytes += part_of(of, *each).own.free_bytes;
  return bytes;
}

std::size_t carve_outs::move_idle(part from, part to, idle_search search,
                                  const heap::picker& pick) {
  std::size_t bytes = 0;
  search.within = &from.own;
  if (&from.own != &to.own) {
    for (const idle_range& each : from.in.take_idle(search, pick)) {
      to.in.add(each, &to.own);
      bytes += each.memory.size();
    }
  }
  return bytes;
}

/// Pieces can merge only in one heap.
void carve_outs::gather(const entry& of, part to) {
  for (shared_heap* each : of.heaps)
    move_idle(part_of(of, *each), to, {});
}

void carve_outs::note_change(entry& changed) noexcept {
  nofail([&] { changed_.insert(&changed); });
}

void carve_outs::release_all(entry& own) noexcept {
  for (shared_heap* each : own.heaps) {
    const part some = part_of(own, *each);
    some.in.release(some.own, SIZE_MAX);
  }
  memory_.publish();
}

// The smallest pieces go first, so that what stays is in as few as may be.
void carve_outs::trim(entry& own) {
  if (excess_of(*own.whole) == 0)
    return;
  const auto has_some = [&](shared_heap* each) { return part_of(own, *each).own.free_bytes != 0; };
  if (std::ranges::count_if(own.heaps, has_some) > 1)
    gather(own, open(own, store()));
  std::partition(own.heaps.begin(), own.heaps.end(),
                 [this](const shared_heap* each) { return each != store_; });
  for (shared_heap* each : own.heaps) {
    const part some = part_of(own, *each);
    some.in.release(some.own, excess_of(*own.whole));
  }
  if (excess_of(*own.whole) != 0)
    nofail([&] { may_have_excess_.insert(&own); });
  else if (own.parent)
    may_have_excess_.erase(&own);
}

/// A block stays in its carve-out if that needs a part of it, and the rest is cut off here. Gives
/// whether there was any, or nothing while a heap is borrowed.
std::optional<bool> carve_outs::trim_oversized() {
  std::vector<entry*> oversized;
  for (entry* each : may_have_excess_) {
    if (each->whole->excess_bytes() <= 0)
      continue;
    if (!recall(*each))
      return std::nullopt;
    if (free_bytes(*each) != 0)
      oversized.push_back(each);
  }
  for (entry* each : oversized)
    trim(*each);
  memory_.publish();
  return !oversized.empty();
}

// Idle memory returns to the store, where the next reservation will look first. There it rejoins
// the guaranteed share that it came from, if that is short of it.
void carve_outs::dissolve(entry& own) {
  entry* parent = find(own.parent.get());
  heap& stored = store().recalled_heap();
  for (shared_heap* each : own.heaps) {
    const part some = part_of(own, *each);
    for (const idle_range& idle : some.in.take_idle({.within = &some.own})) {
      const bool rejoins = parent != nullptr && shortfall_of(*parent->whole) >= idle.memory.size();
      stored.add(idle, rejoins ? &open(*parent, store()).own : nullptr);
    }
    some.in.release(some.own, SIZE_MAX);
  }
  for (shared_heap* each : own.heaps) {
    const part some = part_of(own, *each);
    some.in.end_partition(some.own);
  }
  changed_.erase(&own);
  short_.erase(&own);
  awaiting_.erase(&own);
  may_have_excess_.erase(&own);
  entries_.erase(own.whole.get());
}

// One range is best. Otherwise it takes the room that the limit has left, and then any free memory.
bool carve_outs::refill(entry& own) {
  const auto missing = [&] { return shortfall_of(*own.whole); };
  const bool must_reclaim = own.awaited_bytes != 0 || account_.reserved_bytes() + missing() +
                                                              memory_.source().layout().unit_bytes >
                                                          account_.limit_bytes();
  if (missing() != 0 && !must_reclaim && awaiting_.empty())
    try_add(own, missing());
  if ((missing() != 0 || own.awaited_bytes != 0) &&
      !(trim_oversized().has_value() && memory_.recall_spare()))
    return false;
  const bool reaper_first = !awaiting_.empty() && memory_.source().leaving_bytes() != 0;
  if (!reaper_first) {
    awaiting_.erase(&own);
    if (const std::size_t awaited = std::exchange(own.awaited_bytes, 0); awaited != 0) {
      release_all(own);
      own.refused_bytes = try_add(own, awaited) ? 0 : awaited;
    }
    if (missing() != 0 && !try_add(own, missing())) {
      const std::size_t unit = memory_.source().layout().unit_bytes;
      const std::size_t limit = account_.limit_bytes();
      const std::size_t room = (limit - std::min(limit, account_.reserved_bytes())) / unit * unit;
      if (room != 0 && room < missing())
        try_add(own, room);
    }
  }

  if (missing() != 0 && (!reaper_first || own.awaited_bytes != 0)) {
    account_.heaps.for_each([&](shared_heap& each) {
      if (missing() == 0 || each.is_set_aside() || each.has_nothing_to_spare())
        return;
      if (const heap* in = memory_.recall(each); in != nullptr && in->spare_bytes() != 0) {
        const part some = open(own, each);
        some.in.set_aside(missing(), some.own);
      }
    });
  }
  trim(own);
  memory_.publish();
  if (missing() != 0)
    nofail([&] { short_.insert(&own); });
  else
    short_.erase(&own);
  return true;
}

bool carve_outs::try_add(entry& own, std::size_t bytes) {
  const heap_set::attempt result =
      memory_.allocate(store(), {bytes, this_thread_id(), false, true});
  if (const auto* why = std::get_if<shortage>(&result))
    driver_refused_ = driver_refused_ || why->cause == shortage::by_driver;
  block* const* range = std::get_if<block*>(&result);
  if (range == nullptr)
    return false;
  const part stored = open(own, store());
  stored.in.set_aside(**range, stored.own);
  stored.in.free(**range);
  memory_.publish();
  return true;
}

} // namespace troupe::detail
