// Finding blocks and ranges for budgets that have a carve-out.

#include "actors/device/carve_outs.hpp"
#include "actors/shared/charge.hpp"

#include <algorithm>
#include <span>

namespace troupe::detail {
namespace {

shortage held_by_queued_work() {
  return {errc::would_block, "queued work still holds memory that may serve it"};
}

shortage held_by_reaper() {
  return {errc::would_block,
          "a reservation's or a guaranteed share's segments must be freed first, "
          "which waits for all queued work and for any capture to end"};
}

} // namespace

shared_heap& carve_outs::heap_for_buffer(shared_heap& shared, const budget_state* budget,
                                         std::size_t bytes) {
  if (budget == nullptr || !budget->is_within_share(bytes) || shared.timeline == nullptr ||
      &shared != shared.timeline->stream->buffers)
    return shared;
  if (shared.for_shares.get() == nullptr)
    shared.for_shares.set(&memory_.add_heap(shared.rule, shared.timeline));
  return *shared.for_shares.get();
}

heap_set::attempt carve_outs::allocate(charge_target charged, shared_heap& shared,
                                       const heap_set::request& wanted, std::size_t taken_bytes) {
  const budget_state* budget = charged.budget;
  if (!has(budget) || wanted.bytes == 0)
    return allocate_outside(shared, wanted);
  entry& own = entries_.at(budget->carve_out.get());
  if (const bool all_back = recall(own); memory_.recall(shared) == nullptr || !all_back)
    return heap_set::delay::borrower;

  // A graph's pool keeps its memory for good, and so takes a carve-out's only if it must.
  const bool for_graphs = shared.pool != nullptr;
  if (block* inside = for_graphs ? nullptr : allocate_inside(own, shared, wanted.bytes))
    return inside;
  const bool returning = budget->is_entitled_to(taken_bytes + wanted.bytes) &&
                         is_returning(own, charged, shared, taken_bytes);
  memory_.publish();

  // A reservation keeps its range whole for as long as it can. A share only counts bytes.
  bool adopts = !budget->is_reservation();
  heap_set::attempt result = allocate_outside(shared, wanted);
  if (auto* refusal = std::get_if<shortage>(&result)) {
    if (returning)
      return held_by_queued_work();
    adopts = true;
    result = exchange(own, wanted.bytes, nullptr, std::move(*refusal),
                      [&] { return allocate_outside(shared, wanted); });
  }
  if (block** taken = std::get_if<block*>(&result); taken != nullptr && adopts && !for_graphs) {
    const part here = open(own, shared);
    here.in.set_aside(**taken, here.own);
    swapped_ = swapped_ || free_bytes(own) != 0;
    note_change(own);
  }
  return result;
}

heap_set::attempt carve_outs::take_range(budget_state& reservation, std::size_t more_bytes,
                                         thread_id asker) {
  const auto range_of = [&](std::size_t bytes) {
    return allocate({reservation.parent.get()}, store(), {bytes, asker, false, true});
  };
  entry* own = find(reservation.carve_out.get());
  if (own != nullptr && !recall(*own))
    return heap_set::delay::borrower;
  // In this order, since a refund may come in between. With none in use, the room is all of it.
  const bool is_in_use = reservation.used_bytes() != 0;
  const std::size_t whole_bytes = reservation.room_bytes() + more_bytes;
  heap_set::attempt result = range_of(whole_bytes);
  auto* refusal = std::get_if<shortage>(&result);
  if (refusal == nullptr || own == nullptr || whole_bytes == more_bytes)
    return result;
  if (is_in_use)
    return range_of(more_bytes);
  const entry* share = find(own->parent.get());
  if (share != nullptr && !recall(*share))
    return heap_set::delay::borrower;
  return exchange(*own, whole_bytes, share, std::move(*refusal),
                  [&] { return range_of(whole_bytes); });
}

// A heap's first blocks come one by one, from the lower end of a range, so that streams which share
// a carve-out leave no gaps. One that comes back for more is likely to be its main user.
block* carve_outs::allocate_inside(entry& own, shared_heap& shared, std::size_t bytes) {
  const part here = open(own, shared);
  if (block* cached = here.in.allocate_any_fit(here.own, bytes))
    return cached;
  if (free_bytes(own) < bytes)
    return nullptr;

  const bool is_back = ++here.own.misses == 2;
  const heap::picker lowest = [bytes](extent idle, std::size_t, const block&) {
    return extent{idle.begin, idle.begin + bytes};
  };
  const bool moved = std::ranges::any_of(own.heaps, [&](shared_heap* from) {
    const bool whole = &shared != store_ && (from == store_ || is_back);
    return move_idle(part_of(own, *from), here, {.least_bytes = bytes, .wanted_bytes = 1},
                     whole ? nullptr : lowest) != 0;
  });
  if (!moved)
    gather(own, here);
  return here.in.allocate_any_fit(here.own, bytes);
}

heap_set::attempt carve_outs::allocate_outside(shared_heap& shared,
                                               const heap_set::request& wanted) {
  // One that has given up its segments counts on the room that the limit has left.
  if (!awaiting_.empty() && memory_.source().leaving_bytes() != 0 &&
      account_.reserved_bytes() + memory_.source().layout().unit_bytes <= account_.limit_bytes()) {
    heap* own = memory_.recall(shared);
    if (own == nullptr)
      return heap_set::delay::borrower;
    if (block* cached = own->allocate_any_fit(wanted.bytes))
      return cached;
    return wanted.from_task ? heap_set::attempt{heap_set::delay::reaper} : held_by_reaper();
  }

  heap_set::attempt result = memory_.allocate(shared, wanted);
  if (!std::holds_alternative<shortage>(result))
    return result;

  const std::optional<bool> trimmed = trim_oversized();
  if (!trimmed)
    return heap_set::delay::borrower;
  return *trimmed ? memory_.allocate(shared, wanted) : result;
}

/// Gives up the carve-out's free memory for another try. Nobody else can take that meanwhile, since
/// the heaps stay recalled until it has been settled. That try may add the `lender`'s.
heap_set::attempt carve_outs::exchange(entry& own, std::size_t bytes, const entry* lender,
                                       shortage refusal,
                                       const std::function<heap_set::attempt()>& try_again) {
  const std::size_t offered = free_bytes(own);
  if (own.awaited_bytes != 0 ||
      (offered != 0 && !awaiting_.empty())) // Both would count on one room.
    return held_by_reaper();
  const std::size_t lent = lender != nullptr ? free_bytes(*lender) : 0;
  if (offered == 0 || account_.kept_bytes() + bytes > account_.limit_bytes() + offered + lent ||
      std::exchange(own.refused_bytes, 0) == bytes)
    return refusal;
  const auto heaps = memory_.recall_spare();
  if (!heaps)
    return heap_set::delay::borrower;

  // A try that failed would leave it in pieces, or with nothing until the reaper has been.
  const bool work_holds_memory =
      is_any_on_its_way() ||
      std::ranges::any_of(*heaps, [](const heap* each) { return each->busy_bytes() != 0; });
  if (!would_make_room(*heaps, {&own, lender}, bytes))
    return work_holds_memory ? held_by_queued_work() : refusal;

  note_change(own);
  release_all(own);
  heap_set::attempt result = try_again();
  swapped_ = swapped_ || std::holds_alternative<block*>(result);
  if (!std::holds_alternative<block*>(result) && memory_.source().leaving_bytes() != 0) {
    own.awaited_bytes = bytes;
    nofail([&] { awaiting_.insert(&own); });
  }
  return result;
}

/// Whether the idle memory of those heaps and carve-outs has such a range, or enough mappings that
/// could be given back for one.
bool carve_outs::would_make_room(const std::vector<heap*>& heaps,
                                 std::initializer_list<const entry*> offered, std::size_t bytes) {
  std::vector<idle_range> ranges;
  const heap::picker note = [&](extent idle, std::size_t, const block& in) {
    ranges.push_back({idle, in.base, 0});
    return extent{};
  };
  for (heap* each : heaps)
    each->take_idle({}, note);
  for (const entry* own : offered)
    for (shared_heap* each :
         own != nullptr ? std::span{own->heaps} : std::span<shared_heap* const>{})
      each->recalled_heap().take_idle({.within = &part_of(*own, *each).own}, note);
  std::ranges::sort(ranges, {}, [](const idle_range& each) { return each.memory.begin; });

  const memory_source& source = memory_.source();
  std::size_t short_bytes = source.shortfall(round_up(bytes, source.layout().unit_bytes));
  for (auto next = ranges.begin(); next != ranges.end();) {
    idle_range run = *next++;
    for (; next != ranges.end() && next->base == run.base && next->memory.begin == run.memory.end;
         ++next)
      run.memory.end = next->memory.end;
    if (run.memory.size() >= bytes)
      return true;
    short_bytes -=
        std::min(short_bytes, source.space().whole_mappings(run.memory, SIZE_MAX, 0).size());
  }
  return short_bytes == 0;
}

/// Whether queued work holds any of it that could then serve `to`. A task's own temporaries will
/// not come back in time to help it.
bool carve_outs::is_returning(const entry& own, charge_target charged, const shared_heap& to,
                              std::size_t taken_bytes) {
  std::size_t out_bytes = 0;
  for (shared_heap* each : own.heaps) {
    const part some = part_of(own, *each);
    if (each != &to && some.in.busy_bytes(&some.own) != 0)
      return true;
    out_bytes += some.own.held_bytes - some.own.free_bytes;
  }
  return out_bytes > taken_bytes + charged.budget->live_bytes.get() +
                         (charged.credit != nullptr ? charged.credit->temporary_bytes() : 0);
}

} // namespace troupe::detail
