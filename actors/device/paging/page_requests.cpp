// Requests for regions, from their arrival to their answer.

#include "actors/device/paging/page_requests.hpp"

#include "actors/device/admission.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

/// A request that only the program can help is warned of after so long, and such warnings are so
/// far apart.
constexpr std::chrono::seconds warn_after{1};
constexpr std::chrono::seconds quiet_time{10};

/// Nothing says when the driver has memory again.
constexpr std::chrono::milliseconds retry_time{50};

/// Whether no command can finish until one that is parked goes on.
bool is_all_parked(const runtime_state& runtime) noexcept {
  return runtime.devices.find([](const device_state& device) {
    return device.streams.find([](const stream_state& stream) {
      const std::uint64_t next = stream.timeline.finished.value() + 1;
      return next <= stream.timeline.submitted() && stream.parked.get() != next;
    }) != nullptr;
  }) == nullptr;
}

} // namespace

std::string regions_of(const page_demand& demand) {
  const region_state& first = demand.uses().front().block->region();
  const bool has_others = std::ranges::any_of(
      demand.uses(), [&](const page_use& each) { return &each.block->region() != &first; });
  return first.paged->title() + (has_others ? " and others" : "");
}

void page_requests::add(std::unique_ptr<page_request> request) {
  if (request->answer->decided()) // Its blocks may have gone.
    return;
  if (request->demand->command.timeline == nullptr)
    regions_.note_use(*request->demand);
  const std::uint64_t number = device_.next_request_number();
  const std::int64_t order = request->is_allocation ? INT64_MIN : -std::int64_t{request->priority};
  waiting_.emplace(std::pair{order, number}, waiting{std::move(request), number});
}

void page_requests::add(evict_region request) {
  const std::uint64_t number = device_.next_request_number();
  when_finishing(std::move(request.after),
                 [&device = device_, number] { device.tell_pager(eviction_is_due{number}); });
  evictions_.emplace(number, eviction{std::move(request)});
}

void page_requests::begin_eviction(std::uint64_t number) {
  const auto due = evictions_.find(number);
  if (due == evictions_.end())
    return;
  std::vector<std::uint64_t>& groups = due->second.groups.emplace();
  if (const paged_region* region = due->second.request.region->paged)
    for (const auto& [last_used, group] : region->mapped)
      groups.push_back(group->number);
}

void page_requests::end_hold(const page_demand& held) noexcept {
  regions_.count_holds(held, /*has_begun=*/false);
  evictor_.note_news();
}

void page_requests::forget_answered() noexcept {
  for (auto each = waiting_.begin(); each != waiting_.end();) {
    if (!each->second.request->answer->decided()) {
      ++each;
      continue;
    }
    set_pins(each->second, false);
    each = waiting_.erase(each);
    evictor_.note_news();
  }
}

bool page_requests::serve() {
  is_short_ = is_any_yielding_ = false;
  next_due_ = instant::max();
  serve_evictions();

  std::uint64_t rank = claimant::first_command;
  for (auto each = waiting_.begin(); each != waiting_.end();) {
    waiting& next = each->second;
    const step after =
        advance(next, {next.number, next.request->is_allocation ? claimant::urgent : rank++});
    if (after == step::borrowed_heap)
      return false;
    if (after == step::done && evictor_.is_anyone_waiting())
      evictor_.note_news();
    each = after == step::done ? waiting_.erase(each) : std::next(each);
  }
  renew_rations_if_due(is_any_yielding_);
  return prefetch();
}

void page_requests::fail_all(const error& why) noexcept {
  for (auto& [order, each] : waiting_)
    refuse(each, why);
  waiting_.clear();
  for (auto& [number, each] : evictions_)
    each.request.answer.fail(why);
  evictions_.clear();
  is_short_ = false;
}

void page_requests::serve_evictions() {
  for (auto each = evictions_.begin(); each != evictions_.end();)
    each = advance(each->second, {each->first}) ? evictions_.erase(each) : std::next(each);
}

/// Returns whether it has been answered.
bool page_requests::advance(eviction& next, claimant as) {
  paged_region* region = next.request.region->paged;
  if (!next.groups || (region != nullptr && region->saves != 0 && !evictor_.save_failure()))
    return false;
  const relief got = region != nullptr ? evictor_.evict_some(*region, *next.groups, as, next.bytes)
                                       : relief{relief::freed};
  if (got.verdict == relief::coming)
    return false;
  got.failure ? next.request.answer.fail(*got.failure) : next.request.answer.succeed(next.bytes);
  evictor_.note_news();
  return true;
}

page_requests::step page_requests::advance(waiting& next, claimant as) {
  const page_request& request = *next.request;
  page_demand& demand = *request.demand;
  const bool is_command = demand.command.timeline != nullptr;
  if (is_closing_ && !is_command && !request.is_allocation)
    return refuse(next, shut_down_error());
  if (next.has_pins && region_table::is_arriving(demand))
    return wait(next, "to be loaded");
  if (!is_command && !request.is_allocation && follows_eviction(next))
    return wait(next, "to be evicted first");

  const page_needs needs = regions_.needs_of(demand);
  if (const std::optional<error> why = refusal_of(next, needs)) {
    if (needs.lost == nullptr && needs.failed_write != nullptr)
      demand.failed_input = needs.failed_write->failed_writer;
    return refuse(next, *why);
  }
  if (!needs.unmapped.empty()) // A buffer may have been added to its region since it got room.
    set_pins(next, false);
  if (needs.is_being_saved)
    return wait(next, "to be saved");
  if (!next.has_pins && evictor_.must_yield(demand, as)) {
    is_any_yielding_ = true;
    return wait(next, "to be evicted for another request");
  }

  const bool has_given_up =
      request.is_allocation && instant::clock::now() >= next.since + longest_wait_for_pins;
  room_wanted wanted{
      .waits_for = has_given_up ? room_wanted::saves : room_wanted::pins,
      .by = as,
      .describe_asker = [&] { return request.asker + ", which needs " + regions_of(demand); },
      .newcomers = needs.groups,
      .pinned_by_asker = request.pinned_by_asker};
  const bool is_near = !is_command || forecast_.position_of(demand) <= eviction_window;
  if (const relief got = bring_in(needs, wanted, is_near); got.verdict != relief::freed) {
    if (is_near || got.failure || got.verdict == relief::borrowed_heap)
      return wait_for_room(next, needs, wanted, got);
    forecast_.follow_until(demand.command);
    return wait(next, "to get room");
  }
  set_pins(next, true);
  return region_table::is_arriving(demand) ? wait(next, "to be loaded") : grant(next, needs);
}

std::optional<error> page_requests::refusal_of(const waiting& next, const page_needs& needs) const {
  if (needs.lost != nullptr)
    return needs.lost->lost;
  if (needs.failed_write != nullptr)
    return needs.failed_write->failed_write;
  if (needs.failed_load != nullptr && next.has_pins)
    return needs.failed_load->failed_load;
  return needs.unmapped.empty() ? std::nullopt
                                : never_fits(*next.request->demand, needs, next.request->asker);
}

bool page_requests::follows_eviction(const waiting& next) const noexcept {
  const region_state* own = &next.request->demand->uses().front().block->region();
  return std::any_of(evictions_.begin(), evictions_.lower_bound(next.number),
                     [own](const auto& each) { return each.second.request.region.get() == own; });
}

page_requests::step page_requests::wait_for_room(waiting& next, const page_needs& needs,
                                                 const room_wanted& wanted, const relief& got) {
  const page_request& request = *next.request;
  if (got.verdict == relief::borrowed_heap)
    return step::borrowed_heap;
  if (got.failure)
    return refuse(next, *got.failure);

  const bool is_stuck = got.verdict == relief::none;
  if (is_stuck && wanted.scope == nullptr && !next.has_repacked &&
      device_.main_memory.published.guaranteed_bytes.get() != 0) {
    if (!accounts_.repack_shares())
      return step::borrowed_heap;
    next.has_repacked = true;
    evictor_.note_news();
    return step::waits;
  }
  const std::string place =
      wanted.scope != nullptr ? admission::title_of(*wanted.scope) : to_string(device_.where);
  const auto plight = [&] {
    return fmt::format("{} needs {} more of {}, and {} has no room and too little to evict ({})",
                       request.asker, format_bytes(charges{needs.unmapped}.total_bytes),
                       regions_of(*request.demand), place, accounts_.errors().usage_text());
  };
  if (is_stuck && !std::exchange(next.was_reported, accounts_.has_pressure_watchers()))
    accounts_.report_pressure(wanted.bytes, wanted.scope ? wanted.scope : wanted.for_budget,
                              wanted.scope != nullptr);
  if (is_stuck && request.is_allocation)
    return refuse(next, {wanted.scope ? errc::over_budget : errc::out_of_memory, plight()});
  if (is_stuck && is_closing_)
    return refuse(next, shut_down_error());

  // It asks for news first, and then tries again, so that it misses none.
  if (wanted.scope != nullptr && !wanted.scope->will_notify()) {
    wanted.scope->notify_of_refund();
    evictor_.note_news();
  }
  is_short_ = is_short_ || wanted.scope == nullptr;

  const instant now = instant::clock::now();
  if (driver_refused_)
    wake_by(now + retry_time);
  if (request.is_allocation && now < next.since + longest_wait_for_pins)
    wake_by(next.since + longest_wait_for_pins);

  // Nothing says when the last stream that was running has stopped, so these cases have to poll.
  const auto is_deadlocked = [&] {
    return request.demand->command.timeline != nullptr && !regions_.has_transfers() &&
           is_all_parked(device_.runtime);
  };
  const bool may_await_hold = !is_stuck && device_.paging.ending_holds.get() != 0;
  if (may_await_hold)
    wake_by(now + warn_after);
  if (driver_refused_ || !(is_stuck || (may_await_hold && is_deadlocked()))) {
    next.stuck_since = instant::max();
  } else if (now < (next.stuck_since = std::min(next.stuck_since, now)) + warn_after) {
    wake_by(next.stuck_since + warn_after);
  } else if (may_await_hold || accounts_.is_held_by_queued_work(wanted.scope, wanted.bytes)) {
    if (is_deadlocked())
      return refuse(next, {wanted.scope ? errc::over_budget : errc::out_of_memory,
                           plight() + "; what it waits for is held by commands queued behind it"});
    wake_by(now + warn_after);
  } else if (!std::exchange(next.was_warned_of, true) && now >= quiet_until_) {
    quiet_until_ = now + quiet_time;
    device_.runtime.log.write(log_level::warning,
                              plight() + "; it waits until memory is dropped or a hold ends");
  }
  return wait(next, "to get room in " + place);
}

page_requests::step page_requests::wait(waiting& next, std::string_view obstacle) {
  const page_request& request = *next.request;
  if (request.deadline == instant::max() || instant::clock::now() < request.deadline) {
    wake_by(request.deadline);
    return step::waits;
  }
  return refuse(next, {errc::timed_out, fmt::format("{} timed out waiting for {} {}", request.asker,
                                                    regions_of(*request.demand), obstacle)});
}

page_requests::step page_requests::refuse(waiting& next, const error& why) noexcept {
  set_pins(next, false);
  next.request->answer->fail(why);
  return step::done;
}

page_requests::step page_requests::grant(waiting& next, const page_needs& needs) {
  page_request& request = *next.request;
  page_demand& demand = *request.demand;
  if (demand.kind == page_demand::restore) {
    set_pins(next, false);
  } else {
    *request.on_success = [&] {
      next.has_pins = false;
      regions_.note_granted(needs);
      note_changes(demand);
      if (demand.kind != page_demand::hold)
        return;
      regions_.count_holds(demand, /*has_begun=*/true);
      demand.is_pinned = true;
      if (const region_block& held = *demand.uses().front().block; held.is_whole())
        held.region().holds.add(1);
    };
  }
  request.answer->succeed();
  set_pins(next, false); // If it has been cancelled.
  return step::done;
}

void page_requests::set_pins(waiting& next, bool wanted) noexcept {
  if (std::exchange(next.has_pins, wanted) == wanted)
    return;
  for (const page_use& each : next.request->demand->uses()) {
    if (wanted)
      each.block->pins->pin();
    else if (each.block->pins->unpin())
      evictor_.note_news();
  }
}

// The claimant may be waiting for a command that in turn waits for one which is yielding. So those
// get another ration now and then, but ever more seldom, or the claimant might starve.
void page_requests::renew_rations_if_due(bool is_any_yielding) noexcept {
  const instant now = instant::clock::now();
  if (!evictor_.is_anyone_waiting())
    renew_after_ = device_.runtime.settings.hold_back_time;
  if (!is_any_yielding) {
    renew_at_ = instant::max();
  } else if (renew_at_ == instant::max()) {
    renew_at_ = now + renew_after_;
  } else if (renew_at_ <= now) {
    renew_at_ = instant::max();
    renew_after_ = std::min<std::chrono::milliseconds>(2 * renew_after_, std::chrono::days{1});
    evictor_.renew_rations();
    evictor_.note_news();
  }
  wake_by(renew_at_);
}

} // namespace troupe::detail
