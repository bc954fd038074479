// Ordinary requests that evict regions, and the room that they must leave for queued commands.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {

/// Evicts until the request can be served, or must wait, or nothing more would help.
admission::attempt admission::take_evicting(const demand& wanted) {
  for (;;) {
    attempt result = take(wanted);
    auto* why = std::get_if<shortage>(&result);
    const bool over_budget = why != nullptr && why->code == errc::over_budget;
    if (why == nullptr || !has_pager() || (over_budget && wanted.waiting != nullptr))
      return result;

    room_wanted room = room_for(wanted);
    if (over_budget) {
      room.scope = wanted.charged.budget;
      room.bytes = room.scope->bytes_short_of(wanted.total_bytes);
    } else {
      room.takes_less = why->cause == shortage::by_driver;
      room.bytes = room.takes_less ? wanted.total_bytes : bytes_to_evict(wanted);
    }
    if (why->cause == shortage::by_commands)
      return result;
    if (why->code == errc::would_block && wanted.total_bytes <= free_bytes() &&
        pager_->evictable_bytes(nullptr) != 0 && is_patient(wanted))
      return result;
    if (would_evict_headroom(wanted, room))
      return wait_for_commands(wanted);
    const relief got = pager_->make_room(room);
    if (got.verdict == relief::freed)
      continue;
    if (got.failure)
      return *got.failure;

    const std::optional<error>& failed = pager_->evictions().save_failure();
    if (got.verdict == relief::coming && failed && room.waits_for == room_wanted::nothing)
      why->reason = failed->what();
    else if (got.verdict == relief::coming)
      *why = {errc::would_block,
              "regions must be saved, or their commands must finish, before "
              "they can be evicted",
              shortage::by_paging};
    else if (!over_budget && pager_->sparse().returning_bytes() >= room.bytes)
      *why = {errc::would_block, "queued work still holds pages that may serve it"};
    return result;
  }
}

/// Whether a request that queued work will serve should wait for that. To evict instead would only
/// let the program run further ahead, at the price of loading it all again.
bool admission::is_patient(const demand& wanted) noexcept {
  if (wanted.waiting == nullptr)
    return false;
  queued& own = *queue_.find(wanted.waiting->request->number);
  const instant now = instant::clock::now();
  if (own.evicts_from == instant::max())
    own.evicts_from = now + std::min<instant::duration>(device_.runtime.settings.hold_back_time,
                                                        (own.request->deadline - now) / 2);
  if (now < own.evicts_from)
    pager_->wake_by(own.evicts_from);
  return now < own.evicts_from;
}

/// What a request must leave for the pages of queued commands. That is nothing if it is for work
/// that is under way, if it has long waited and only later commands are left, or if they need the
/// program to drop something in any case.
std::size_t admission::headroom_against(const demand& wanted,
                                        const budget_state* scope) const noexcept {
  const std::size_t headroom = pager_->forecast().headroom(scope);
  const budget_state* budget = wanted.charged.budget;
  if (headroom == 0 || wanted.admitted || wanted.from_task ||
      (scope == nullptr && budget != nullptr && budget->is_entitled_to(wanted.total_bytes)))
    return 0;
  if (const queued* own = wanted.waiting; own != nullptr && own->commands_before &&
                                          are_finishing(*own->commands_before) &&
                                          instant::clock::now() >= own->evicts_from)
    return 0;
  const std::size_t soon =
      scope != nullptr ? scope->room_bytes() + scope->returning_bytes.get() : free_bytes();
  return headroom <= soon + pager_->evictable_bytes(scope) ? headroom : 0;
}

bool admission::would_evict_headroom(const demand& wanted, const room_wanted& room) const noexcept {
  const std::size_t evictable = pager_->evictable_bytes(room.scope);
  const std::size_t headroom = headroom_against(wanted, room.scope);
  return headroom != 0 && room.bytes <= evictable && room.bytes + headroom > evictable;
}

/// For a request that has its blocks, and has yet to be charged for them.
std::optional<admission::attempt> admission::check_headroom(const demand& wanted,
                                                            std::size_t device_headroom) {
  const budget_state* budget = wanted.charged.budget;
  if (const std::size_t headroom = budget != nullptr ? headroom_against(wanted, budget) : 0;
      headroom != 0 &&
      wanted.total_bytes + headroom > budget->room_bytes() + pager_->evictable_bytes(budget))
    return wait_for_commands(wanted);
  const std::size_t evictable = pager_->evictable_bytes(nullptr);
  const std::optional<std::size_t> lacking =
      memory_.shed(device_headroom - std::min(device_headroom, evictable));
  if (!lacking)
    return heap_set::delay::borrower;
  return *lacking != 0 ? std::optional<attempt>{wait_for_commands(wanted)} : std::nullopt;
}

shortage admission::wait_for_commands(const demand& wanted) {
  if (wanted.waiting != nullptr) {
    queued& own = *queue_.find(wanted.waiting->request->number);
    if (!own.commands_before)
      own.commands_before = pager_->forecast().last_commands();
    (void)is_patient(wanted);
  }
  pager_->watch_queues();
  return {errc::would_block, "queued commands need that room for their regions",
          shortage::by_commands};
}

room_wanted admission::room_for(const demand& wanted) const {
  const waiter* request = wanted.waiting != nullptr ? wanted.waiting->request.get() : nullptr;
  room_wanted room = wanted.room != nullptr ? *wanted.room : room_wanted{};
  if (request != nullptr) {
    room.waits_for = request->is_tried_once ? room_wanted::nothing : room_wanted::pins;
    room.by = {request->number, claimant::waiter};
  }
  const char* what = wanted.heap != nullptr ? "an allocation"
                     : request->commit      ? "a commit"
                                            : "a reservation";
  room.for_budget = wanted.charged.budget;
  room.describe_asker = [what, bytes = wanted.total_bytes, budget = room.for_budget] {
    return fmt::format("{} of {}{}", what, format_bytes(bytes),
                       budget != nullptr ? " in " + title_of(*budget) : "");
  };
  return room;
}

/// First what the limit lacks, and then enough for mappings of its own.
std::size_t admission::bytes_to_evict(const demand& wanted) const noexcept {
  const budget_state* budget = wanted.charged.budget;
  const bool entitled = budget != nullptr && budget->is_entitled_to(wanted.total_bytes);
  const std::size_t needed = wanted.total_bytes + (entitled ? 0 : carve_outs_.missing_bytes());
  const memory_source& source = memory_.source();
  if (wanted.heap == nullptr && wanted.waiting->request->commit)
    return std::max<std::size_t>(source.shortfall(needed), 1);
  if (const std::size_t there = free_bytes(); needed > there && !entitled)
    return needed - there;
  const std::size_t unit = source.layout().unit_bytes;
  return std::max<std::size_t>(source.shortfall(round_up(wanted.total_bytes, unit)), 1);
}

/// Returns whether the waiter's plight has changed.
bool admission::evict_in_budget(queued& next) {
  const waiter& request = *next.request;
  if (!has_pager())
    return false;
  const demand wanted{.heap = request.heap,
                      .sizes = request.sizes,
                      .total_bytes = request.total_bytes,
                      .charged = {request.budget.get()},
                      .waiting = &next};
  room_wanted room = room_for(wanted);
  room.scope = request.budget.get();
  room.bytes = room.scope->bytes_short_of(request.total_bytes);
  if (room.bytes <= room.scope->returning_bytes.get() && pager_->evictable_bytes(room.scope) != 0 &&
      is_patient(wanted))
    return false;
  if (would_evict_headroom(wanted, room)) {
    (void)wait_for_commands(wanted);
    return false;
  }
  const relief got = pager_->make_room(room);
  if (got.failure)
    remove(request.number)->answer->fail(*got.failure);
  return got.verdict == relief::freed || got.failure;
}

/// Returns whether any memory was freed.
bool admission::evict_for_carve_outs() {
  const std::size_t missing = carve_outs_.missing_bytes();
  if (!has_pager() || missing == 0)
    return false;
  const memory_source& source = memory_.source();
  const std::size_t lacking = source.shortfall(round_up(missing, source.layout().unit_bytes));
  return pager_
             ->make_room({.bytes = lacking != 0 ? lacking : missing,
                          .takes_less = true,
                          .waits_for = room_wanted::pins,
                          .by = {UINT64_MAX, claimant::waiter},
                          .describe_asker =
                              [] { return std::string{"a guaranteed share or a reservation"}; }})
             .verdict == relief::freed;
}

bool admission::has_pager() const noexcept {
  return pager_ != nullptr && pager_->has_memory();
}

bool admission::is_room_coming(const budget_state* scope) const noexcept {
  return pager_ != nullptr &&
         (pager_->evictions().is_room_coming(scope) ||
          (pager_->are_queues_watched() && pager_->forecast().headroom(scope) != 0));
}

} // namespace troupe::detail
