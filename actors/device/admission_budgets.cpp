// Limits and guaranteed shares that change, and reservations from their grant to their end.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cassert>

namespace troupe::detail {
namespace {

error ended_error() {
  return {errc::cancelled, "the reservation ended while it was waiting to grow"};
}

} // namespace

std::optional<heap_set::delay> admission::serve(change_limit& wanted) {
  if (!memory_.recall_all())
    return heap_set::delay::borrower;
  const memory_stats now = account_.snapshot();
  const std::size_t needed = std::max(account_.kept_bytes() + now.graph_bytes, guaranteed_bytes_);
  if (holders_.bytes_in(nullptr) + guaranteed_bytes_ != 0 &&
      wanted.bytes < std::min(needed, now.limit_bytes)) {
    wanted.answer.fail(
        {errc::would_block,
         fmt::format(
             "cannot lower the limit of {} to {} while there are reservations or guaranteed "
             "shares: they and the live buffers need {}",
             to_string(device_.where), format_bytes(wanted.bytes), format_bytes(needed))});
    return {};
  }

  account_.set_limit(wanted.bytes);
  memory_.trim_to_limit(*memory_.recall_spare());
  pager_->note_lower_limit(nullptr);
  refuse_hopeless(nullptr);
  memory_changed();
  memory_.publish();
  wanted.answer.succeed();
  return {};
}

// If a heap is borrowed it is served again, to no further effect.
std::optional<heap_set::delay> admission::serve(change_budget& wanted) {
  budget_state& budget = *wanted.budget;
  const std::size_t others = guaranteed_bytes_ - budget.guaranteed_bytes.get();
  const std::size_t share =
      wanted.guaranteed_bytes.value_or(std::min(budget.guaranteed_bytes.get(), wanted.limit_bytes));
  if (const error* why = closed_ ? &*closed_ : device_.lost.get()) {
    wanted.answer.fail(*why);
    return {};
  }
  if (share > budget.guaranteed_bytes.get() && others + share > largest_request()) {
    wanted.answer.fail(
        {errc::out_of_memory,
         fmt::format("cannot guarantee {} to {}: {} has {} to give, and {} of it are guaranteed to "
                     "others",
                     format_bytes(share), title_of(budget), to_string(device_.where),
                     format_bytes(largest_request()), format_bytes(others))});
    return {};
  }

  const bool is_lower = wanted.limit_bytes < budget.limit_bytes();
  budget.set_limit(wanted.limit_bytes);
  set_guarantee(budget, share);
  if (is_lower) {
    refuse_hopeless(&budget);
    pager_->note_lower_limit(wanted.budget);
  }
  queue_.resume(&budget);
  if (!serve_waiters())
    return heap_set::delay::borrower;
  wanted.answer.succeed();
  return {};
}

/// Fails those who wait for more than the new limit of a budget, or else of the device.
void admission::refuse_hopeless(const budget_state* scope) {
  const shortage why{scope != nullptr ? errc::over_budget : errc::out_of_memory,
                     "that is more than the new limit" +
                         (scope != nullptr ? " of " + title_of(*scope) : "")};
  const std::size_t most = scope != nullptr ? scope->limit_bytes() : largest_request();
  const std::string usage_text = errors_.usage_text();
  for (const std::uint64_t number : queue_.select([&](const waiter& each) {
         return (scope == nullptr || each.budget.get() == scope) && each.whole_bytes() > most;
       }))
    refuse(*remove(number), why, usage_text);
}

void admission::set_guarantee(budget_state& budget, std::size_t bytes) noexcept {
  if (bytes == budget.guaranteed_bytes.get())
    return;
  guaranteed_bytes_ += bytes - budget.guaranteed_bytes.get();
  account_.published.guaranteed_bytes.set(guaranteed_bytes_);
  budget.guaranteed_bytes.set(bytes);
  resize_carve_out(budget);
  memory_changed();
}

/// A share's reservations have carve-outs of their own, which count towards it. So do pages.
void admission::resize_carve_out(const budget_state& budget,
                                 std::size_t more_paged_bytes) noexcept {
  const holder* own = holders_.find(&budget);
  const std::size_t whole = own != nullptr ? own->bytes : budget.guaranteed_bytes.get();
  const std::size_t elsewhere = budget.paged_bytes + more_paged_bytes + holders_.bytes_in(&budget);
  carve_outs_.set_size(budget, whole - std::min(whole, elsewhere));
}

void admission::refunded(const budget_state* budget) noexcept {
  if (const holder* own = holders_.find(budget))
    own->reservation->go_on_shrinking();
  queue_.resume(budget);
}

void admission::budget_changed(budget_state& changed) {
  const bool closed = changed.is_closed();
  if (holder* own = holders_.find(&changed)) {
    changed.go_on_shrinking();
    resize_holder(*own, closed ? 0 : changed.limit_bytes());
    measure_growths(*own);
    if (queue_.has(&changed))
      refuse_hopeless(&changed);
    if (closed)
      holders_.remove(*own, instant::clock::now() + device_.runtime.settings.hold_back_time);
    memory_changed();
  }
  if (closed) {
    set_guarantee(changed, 0);
    carve_outs_.end(changed);
    queue_.resume(&changed);
  }
}

/// Works out what it has yet to get. If that is nothing, it answers it and returns false.
bool admission::measure_growth(waiter& request) {
  budget_state& own = *request.reservation;
  const std::size_t present = own.limit_bytes();
  if (own.is_closed()) {
    request.answer->fail(ended_error());
  } else if (request.grown_bytes <= present) {
    *request.on_success = [&] { own.stop_shrinking_at(request.grown_bytes); };
    request.answer->succeed();
  } else {
    request.sizes.front() = request.total_bytes = request.grown_bytes - present;
  }
  return !request.answer->decided();
}

void admission::measure_growths(holder& own) {
  for (const std::uint64_t number : std::vector(own.growths.begin(), own.growths.end())) {
    const hold_back hold = queue_.find(number)->hold;
    if (auto request = remove(number); measure_growth(*request))
      enqueue({std::move(request), hold});
  }
}

/// @pre Its budget has been charged.
void admission::grant_range(waiter& served, const blocks& taken, bool entitled) {
  budget_state& reservation = *served.reservation;
  holder* own = nullptr;
  const auto widen = [&] {
    if (!reservation.try_widen(served.total_bytes))
      return;
    own = &holders_.add(served.reservation, served.number);
    resize_holder(*own, reservation.limit_bytes());
    if (!taken.empty())
      carve_outs_.add_range(reservation, *taken.front());
  };
  if (!served.is_growth()) {
    widen();
    assert(own != nullptr); // It has no handle yet, and so cannot have closed.
    own->grant = log_grant(served.budget.get(), served.total_bytes, entitled);
    return served.grant({});
  }

  if (reservation.is_closed()) {
    served.answer->fail(ended_error());
  } else {
    *served.on_success = nofail_job(widen);
    served.answer->succeed();
  }
  if (own == nullptr) { // It has been cancelled, or has ended.
    put_back(taken);
    served.budget->refund(served.total_bytes);
  } else {
    measure_growths(*own);
  }
  if (own == nullptr || reservation.carve_out->excess_bytes() > 0) // It leaves a range behind.
    memory_changed();
}

void admission::resize_holder(holder& own, std::size_t bytes) noexcept {
  const budget_state& reservation = *own.reservation;
  if (own.grant != 0) {
    grant_log::grant logged = grants_.remove(own.grant);
    logged.bytes = bytes;
    if (bytes != 0)
      grants_.add(own.grant, logged);
    else
      own.grant = 0;
  }
  holders_.set_bytes(own, bytes);
  resize_carve_out(reservation);
  resize_carve_out(*reservation.parent);
  queue_.resume(reservation.parent.get());
  queue_.resume(&reservation);
}

/// Returns whether the waiters must be tried again.
bool admission::end_deadlock() {
  const auto any_can_afford = [this](const budget_state* budget) {
    return std::ranges::any_of(holders_.waiting_in(budget), [&](const holder* each) {
      return std::ranges::any_of(each->growths, [&](std::uint64_t number) {
        const waiter& growth = *queue_.find(number)->request;
        return growth.total_bytes <= budget->room_bytes() || growth.answer->decided();
      });
    });
  };

  bool device_is_in_the_way = false;
  bool is_any_held_back = false;
  for (const budget_state* budget : holders_.stuck_budgets()) {
    // Its own waiters may have had no turn, and so have not asked for that news.
    (*holders_.waiting_in(budget).begin())->reservation->parent->notify_of_refund();
    const bool refund_is_coming = budget->returning_bytes.get() != 0 || is_room_coming(budget);
    if (queue_.holder_of(budget) != nullptr) // Its growths have yet to be tried.
      is_any_held_back = true;
    else if (any_can_afford(budget))
      device_is_in_the_way = true;
    else if (!refund_is_coming && preempt_in(budget))
      return true;
  }
  if (!device_is_in_the_way || is_any_held_back || !found_.is_short || found_.holder != 0 ||
      found_.queued_work_helps || !holders_.all_wait_in(nullptr))
    return false;

  // Nothing announces a block that was dropped after the waiters were tried, until it is back.
  return !carve_outs_.is_any_on_its_way() && preempt_in(nullptr);
}

// To preempt the only one that waits helps no other, so the program first gets time to drop a
// buffer.
bool admission::preempt_in(const budget_state* scope) {
  const instant now = instant::clock::now();
  const auto [victim, waiting] = holders_.choose_victim(scope);
  const budget_state& budget = *victim->reservation->parent;
  instant not_before = holders_.ending_until(scope, now);
  if (waiting == 1 && !victim->preempted)
    not_before =
        std::max(not_before, victim->waiting_since + device_.runtime.settings.hold_back_time);
  if (now < not_before) {
    preempt_at_ = std::min(preempt_at_, not_before);
    return false;
  }

  // What has come back since the waiters were tried may be enough.
  if (scope != nullptr ? !scope->will_notify() : memory_.saw_return()) {
    queue_.resume(scope);
    if (scope == nullptr)
      memory_changed();
    return true;
  }

  victim->preempted = true;
  const shortage why{
      errc::preempted,
      fmt::format("{} no room, and {}; drop it to make some",
                  scope != nullptr ? title_of(budget) + " has" : "the device has",
                  waiting == 1 ? "no other reservation could make any"
                               : fmt::format("all {} reservations that could make some are waiting "
                                             "to grow, of which this has the least claim",
                                             waiting))};
  const std::string usage_text = errors_.usage_text();
  for (const std::uint64_t number : std::vector(victim->growths.begin(), victim->growths.end()))
    refuse(*remove(number), why, usage_text);
  return true;
}

} // namespace troupe::detail
