// Judging one request: its budget, the promises made to others, and the heap set.

#include "actors/device/admission.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

namespace troupe::detail {

std::string admission::title_of(const budget_state& budget) {
  return fmt::format("{}the budget \"{}\"", budget.is_reservation() ? "its reservation in " : "",
                     budget.name);
}

shortage admission::budget_is_full(const budget_state& budget) {
  return {errc::over_budget,
          fmt::format("{} has {} of {} in use", title_of(budget), format_bytes(budget.used_bytes()),
                      format_bytes(budget.limit_bytes))};
}

std::string admission::behind(const waiter& head) const {
  return fmt::format(
      "a request for {}{} is waiting ahead of it, among {} in all", format_bytes(head.total_bytes),
      head.budget ? " in " + title_of(*head.budget) : "", account_.published.waiters.get());
}

admission::admission(device_state& device, heap_set& memory)
    : device_(device), memory_(memory), account_(device.account(memory.kind())),
      errors_(device, memory.kind()) {}

std::optional<heap_set::delay> admission::serve(allocate_block& wanted) {
  if (const error* why = device_.lost.get()) {
    wanted.answer.fail(*why);
    return {};
  }
  const allocation_options& terms = wanted.options;
  shared_heap& noted_in = terms.freed_through ? *terms.freed_through : *wanted.heap;
  if (memory_.recall(noted_in) == nullptr)
    return heap_set::delay::borrower;

  const demand own{wanted.heap,
                   {&wanted.bytes, 1},
                   block_size_for(wanted.bytes),
                   terms.charged,
                   wanted.asker,
                   wanted.from_task,
                   terms.charged.credit != nullptr && !terms.has_waited};
  std::optional<shortage> barred = never_fits(own);
  if (!barred && !terms.admitted && wanted.bytes != 0)
    barred = would_overtake(terms.charged.budget);

  // Read first: a refund that comes after the attempt would otherwise be missed by both.
  const budget_state* budget = terms.charged.budget;
  const std::size_t returning = budget != nullptr ? budget->returning_bytes.get() : 0;
  attempt result = barred ? attempt{*barred} : take(own);

  if (const auto* wait = std::get_if<heap_set::delay>(&result))
    return *wait;
  if (const auto* why = std::get_if<error>(&result)) {
    wanted.answer.fail(*why);
  } else if (auto* why = std::get_if<shortage>(&result)) {
    // A task's own temporaries will not come back in time to help it.
    const std::size_t kept =
        terms.charged.credit != nullptr ? terms.charged.credit->temporary_bytes() : 0;
    if (why->code == errc::over_budget && !barred &&
        budget->used_bytes() + own.total_bytes + kept <= budget->limit_bytes + returning)
      *why = {errc::would_block, why->reason + ", of which queued work still holds some"};
    if (auto* recorder = wanted.heap->recorder)
      recorder->add(event::refused{wanted.heap, wanted.bytes, why->code, budget}, {}, wanted.asker);
    if (terms.or_null)
      wanted.answer.succeed(nullptr);
    else
      wanted.answer.fail(errors_.refusal("allocate", wanted.bytes, *why, errors_.usage_text()));
  } else {
    block* granted = std::get<blocks>(result).front();
    granted->requested_bytes -= terms.padding;
    noted_in.hand_out(*granted, terms.purpose);
    if (auto* recorder = wanted.heap->recorder)
      recorder->allocated(*granted, wanted.asker);
    lend(); // Before the answer, so that the caller's next allocation finds the heap in its slot.
    wanted.answer.succeed(granted);
  }
  return {};
}

std::optional<heap_set::delay> admission::serve(change_limit& wanted) {
  if (!memory_.recall_all())
    return heap_set::delay::borrower;
  const memory_stats now = account_.snapshot();
  if (const std::size_t needed = now.live_bytes + now.graph_bytes + reservation_bytes_;
      reservation_bytes_ != 0 && wanted.bytes < std::min(needed, now.limit_bytes)) {
    wanted.answer.fail(
        {errc::would_block,
         fmt::format("cannot lower the limit of {} to {} while reservations are open: they and the "
                     "live buffers need {}",
                     to_string(device_.where), format_bytes(wanted.bytes), format_bytes(needed))});
    return {};
  }

  account_.set_limit(wanted.bytes);
  memory_.trim_to_limit(*memory_.recall_spare());
  const std::string usage_text = errors_.usage_text();
  for (const std::uint64_t number : queue_.larger_than(largest_request()))
    refuse(*queue_.remove(number), {errc::out_of_memory, "that is more than the new limit"},
           usage_text);
  memory_changed();
  memory_.publish();
  wanted.answer.succeed();
  return {};
}

void admission::reservation_ended(const std::shared_ptr<budget_state>& reservation) noexcept {
  reservations_.erase(reservation);
  reservation_bytes_ -= reservation->limit_bytes;
  memory_changed();
}

// While a request waits, the heap set gives back just what would help it.
void admission::give_back_unless_caching() {
  if (device_.runtime.settings.caching || queue_.next() != nullptr || !watch_memory())
    return;
  if (const auto heaps = memory_.recall_spare())
    memory_.trim(*heaps);
}

void admission::lend() noexcept {
  const bool someone_waits = queue_.next() != nullptr;
  if (someone_waits)
    memory_.lend(queue_.next()->number == stuck_ && stuck_by_count_ ? borrowers::reservations
                                                                    : borrowers::nobody);
  else
    memory_.lend(reservation_bytes_ == 0 || has_room_for_reservations(0) ? borrowers::anyone
                                                                         : borrowers::reservations);
  if (account_.has_waiters() != someone_waits) {
    account_.set_has_waiters(someone_waits);
    if (someone_waits)
      device_.release.send(blocks_dropped{}); // It may be keeping some under its threshold.
  }
}

std::size_t admission::largest_request() const noexcept {
  const std::size_t unit = memory_.source().layout().unit_bytes;
  return account_.limit_bytes() / unit * unit;
}

std::optional<shortage> admission::never_fits(const demand& wanted) const {
  if (const budget_state* budget = wanted.charged.budget;
      budget != nullptr && wanted.total_bytes > budget->limit_bytes)
    return shortage{errc::over_budget, fmt::format("that is more than {}, of {}", title_of(*budget),
                                                   format_bytes(budget->limit_bytes))};
  if (wanted.total_bytes > account_.limit_bytes())
    return shortage{errc::out_of_memory, "that is more than the limit"};
  if (wanted.total_bytes > largest_request())
    return shortage{errc::out_of_memory, "that is more than the limit, once it is rounded up to "
                                         "a multiple of " +
                                             format_bytes(memory_.source().layout().unit_bytes)};
  return std::nullopt;
}

std::optional<shortage> admission::would_overtake(const budget_state* budget) const {
  const auto is_ahead = [](const waiter* other) {
    return other != nullptr && (other->priority >= 0 || other->admitted);
  };
  for (const waiter* head : std::array<const waiter*, 2>{
           budget != nullptr ? queue_.first_of(budget) : nullptr, queue_.next()})
    if (is_ahead(head))
      return shortage{errc::would_block, behind(*head)};
  return std::nullopt;
}

/// Whether the heaps could grow by `more_bytes` and by every reservation, with no use of the cache.
bool admission::has_room_for_reservations(std::size_t more_bytes) const noexcept {
  return account_.reserved_bytes() + reservation_bytes_ + more_bytes <= account_.limit_bytes();
}

// What a reservation has dropped is still its own, so for others all but its live blocks count as
// promised. For a `reserved` request, the pending and busy bytes stand for that.
std::optional<shortage> admission::breaks_promises(std::size_t more_bytes, std::size_t busy_bytes,
                                                   bool reserved) const {
  const memory_stats now = account_.snapshot();
  std::size_t promised = now.promised_bytes;
  if (!reserved) {
    promised = reservation_bytes_;
    for (const auto& each : reservations_)
      promised -= std::min(each->live_bytes.get(), each->limit_bytes);
  }
  const std::size_t for_good = now.live_bytes + now.graph_bytes + promised + more_bytes;
  if (!reserved && for_good > now.limit_bytes)
    return shortage{errc::out_of_memory,
                    "it does not fit beside the live buffers and reservations"};
  if (for_good + now.pending_bytes + busy_bytes + memory_.source().leaving_bytes() >
      now.limit_bytes)
    return shortage{errc::would_block, "queued work still holds memory that may serve it"};
  return std::nullopt;
}

admission::attempt admission::take(const demand& wanted) {
  const budget_state* budget = wanted.charged.budget;
  if (!can_afford(wanted.charged, wanted.total_bytes))
    return budget_is_full(*budget);

  // With room for every reservation besides, there is no need to count. Each block may take a unit
  // more than its size.
  const bool reserving = wanted.heap == nullptr;
  const std::size_t most_growth =
      wanted.total_bytes + wanted.sizes.size() * memory_.source().layout().unit_bytes;
  const bool tight =
      (reserving || reservation_bytes_ != 0) && !has_room_for_reservations(most_growth);
  const bool reserved = budget != nullptr && budget->is_reservation();
  const bool counted = tight && wanted.total_bytes != 0 && !reserved;
  const bool on_credit =
      tight && reserved && wanted.on_credit && wanted.charged.credit->available() != 0;

  const auto heaps = tight ? memory_.recall_all() : std::vector<heap*>{};
  if (!heaps)
    return heap_set::delay::borrower;
  if (auto broken = counted ? breaks_promises(wanted.total_bytes, 0) : std::nullopt)
    return *broken;

  attempt result = take_blocks(wanted);
  const blocks* taken = std::get_if<blocks>(&result);
  if (taken == nullptr)
    return result;

  // Only now is it known whether the blocks lie on busy memory, which no reservation could use.
  std::optional<shortage> refused;
  if (counted || on_credit) {
    std::size_t busy_bytes = 0;
    for (const heap* each : *heaps)
      busy_bytes += each->busy_bytes();
    memory_.publish();
    refused = breaks_promises(reserving ? wanted.total_bytes : 0, busy_bytes, reserved);
  }
  if (!refused && !(reserving ? wanted.charged.budget->try_charge(wanted.total_bytes)
                              : try_charge(wanted.charged, *taken)))
    refused = budget_is_full(*budget); // A caller with a borrowed heap was quicker.
  if (!refused)
    return result;
  put_back(*taken);
  return *refused;
}

admission::attempt admission::take_blocks(const demand& wanted) {
  if (wanted.sizes.size() > 1 &&
      account_.snapshot().live_bytes + wanted.total_bytes > account_.limit_bytes()) {
    if (!memory_.recall_all())
      return heap_set::delay::borrower;
    if (account_.snapshot().live_bytes + wanted.total_bytes > account_.limit_bytes())
      return shortage{errc::out_of_memory, "they do not fit beside the live buffers"};
  }

  blocks taken;
  taken.reserve(wanted.sizes.size());
  for (const std::size_t bytes : wanted.sizes) {
    heap_set::attempt one;
    try {
      one = memory_.allocate(*wanted.heap, {block_size_for(bytes), wanted.asker, wanted.from_task});
    } catch (...) {
      put_back(taken); // Or a shutdown would take them for buffers, and keep its state for good.
      throw;
    }
    if (block** allocated = std::get_if<block*>(&one)) {
      (*allocated)->purpose = block_purpose::buffer;
      (*allocated)->requested_bytes = bytes;
      taken.push_back(*allocated);
      continue;
    }
    put_back(taken);
    if (const auto* why = std::get_if<shortage>(&one))
      return *why;
    if (const auto* why = std::get_if<error>(&one))
      return *why;
    return std::get<heap_set::delay>(one);
  }
  return taken;
}

void admission::put_back(const blocks& taken) {
  for (block* each : taken)
    shared_heap::of(*each).take_back(*each);
  memory_.publish();
}

} // namespace troupe::detail
