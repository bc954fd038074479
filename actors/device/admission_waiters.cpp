// The requests that wait: their turns, and what wakes them.

#include "actors/device/admission.hpp"
#include "actors/device/paging/pager.hpp"
#include "actors/shared/charge.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;

/// Between tries, while the driver is what refuses.
constexpr auto first_back_off = 1ms;
constexpr auto longest_back_off = 250ms;

constexpr std::size_t grants_per_turn = 4;

bool fits_its_budget(const waiter& request) noexcept {
  return can_afford({request.budget.get()}, request.total_bytes);
}

} // namespace

void admission::add(std::unique_ptr<waiter> newcomer) {
  ++newcomers_;
  account_.waiter_arrived(*newcomer);
  const error* why = closed_ ? &*closed_ : device_.lost.get();
  if (why != nullptr) {
    newcomer->answer->fail(*why);
  } else if (const auto hopeless = never_fits(newcomer->whole_bytes(), newcomer->budget.get())) {
    refuse(*newcomer, *hopeless, errors_.usage_text());
  } else if (!newcomer->answer->decided() && // Its withdrawal may have come first.
             (!newcomer->is_growth() || measure_growth(*newcomer)) &&
             (!newcomer->commit || measure_commit(*newcomer))) {
    const hold_back hold{newcomer->number, device_.runtime.settings.hold_back_time};
    enqueue({std::move(newcomer), hold});
  }
}

void admission::enqueue(queued newcomer) noexcept {
  const waiter& request = *newcomer.request;
  if (request.budget)
    request.budget->carve_out->has_waiters.set(true);
  holders_.add_growth(request);
  queue_.add(std::move(newcomer));
}

std::unique_ptr<waiter> admission::remove(std::uint64_t number) noexcept {
  std::unique_ptr<waiter> leaver = queue_.remove(number);
  if (leaver == nullptr)
    return nullptr;
  holders_.remove_growth(*leaver);
  if (pager_ != nullptr)
    pager_->note_request_ended();
  if (leaver->budget && !queue_.has(leaver->budget.get()))
    leaver->budget->carve_out->has_waiters.set(false);
  return leaver;
}

void admission::withdraw(std::uint64_t number) noexcept {
  remove(number);
  pressure_watchers_.erase(number);
}

void admission::caught_up(std::uint64_t number) noexcept {
  if (queued* waiting = queue_.find(number)) {
    waiting->catch_up = queued::caught_up;
    queue_.resume(waiting->request->budget.get());
  }
}

void admission::next_turn() noexcept {
  between_turns_ = false;
  grants_in_turn_ = 0;
}

void admission::memory_changed() noexcept {
  segments_were_freed();
  last_gain_ = changes_;
}

void admission::segments_were_freed() noexcept {
  ++changes_;
  watching_ = false;
  queue_.resume_demoted();
  carve_outs_.memory_changed();
}

bool admission::serve_waiters() {
  preempt_at_ = instant::max();
  if (queue_.empty() && carve_outs_.is_settled() && !carve_outs_.is_short()) {
    found_ = {};
    retry_after_ = {};
  } else {
    do {
      // Other requests wait for the next turn too, unless memory is going round and the queue may
      // never be through.
      if (!serve_in_turn() || (between_turns_ && bytes_in_run_ <= account_.limit_bytes()))
        return false;
    } while (end_deadlock() || time_out_waiters());
    look_for_stall();
    set_alarm();
  }
  if (!between_turns_)
    grants_in_turn_ = bytes_in_run_ = 0;
  if (newcomers_ != 0)
    account_.unblock_shortcut(std::exchange(newcomers_, 0));
  return true;
}

void admission::close(const error& why) {
  if (!closed_)
    closed_ = why;
  while (const queued* each = queue_.most_impatient())
    remove(each->request->number)->answer->fail(*closed_);
  for (auto& [number, answer] : pressure_watchers_)
    answer.fail(*closed_);
  pressure_watchers_.clear();
}

// It passes from each waiter that does not fit to the next smaller one, until one holds the rest
// back. Those that are entitled to a carve-out come first, and no other budget holds them back.
bool admission::serve_in_turn() {
  const instant now = instant::clock::now();
  queue_.resume_due(now);
  const bool retry_is_due = retry_at_ <= now;
  if (retry_is_due)
    retry_at_ = instant::max();
  if (retry_is_due || (watching_ && memory_.saw_return()))
    memory_changed();

  for (std::uint64_t walked_at = 0;;) {
    if (!carve_outs_.settle() || (carve_outs_.is_short() && !watch_memory()))
      return false;
    if (!carve_outs_.is_settled())
      continue;
    if (carve_outs_.is_short() && evict_for_carve_outs()) {
      memory_changed();
      continue;
    }
    if (carve_outs_.take_driver_refusal())
      retry_driver();
    if (std::exchange(walked_at, changes_) != changes_) {
      found_ = {};
      queue_.begin_walk();
    }
    found_.is_short = found_.is_short || carve_outs_.is_short() || queue_.has_demoted();

    const auto [next, entitled] = queue_.next_turn();
    if (next == nullptr)
      return true;
    const waiter& request = *next->request;
    if (!entitled && grants_in_turn_ >= grants_per_turn && account_.has_waiters())
      return end_turn(request);
    if (request.commit && measure_commit_again(*next))
      continue;
    if (!fits_its_budget(request)) {
      if (!evict_in_budget(*next))
        wait_for_budget(*next);
    } else if (entitled && !request.budget->is_entitled_to(request.total_bytes)) {
      queue_.resume(request.budget.get());
    } else if (const step after = try_waiter(*next, entitled); after == step::retry) {
      return false;
    } else if (after == step::stop && entitled) {
      note_stuck(*next, next->obstacle);
      queue_.demote(request);
    } else if (after == step::stop) {
      wait_for_device(*next);
    }
  }
}

/// Returns false while a heap is borrowed.
bool admission::end_turn(const waiter& next) {
  if (!std::exchange(between_turns_, true))
    device_.actor.send(turn_is_due{memory_.kind()});
  found_.is_short = true;
  found_.holder = next.number;
  return watch_memory();
}

/// Gives `stop` if it must wait for the device's memory, which is then being watched.
admission::step admission::try_waiter(queued& next, bool entitled) {
  const waiter& request = *next.request;
  budget_state* budget = request.budget.get();
  const bool is_own_memory = budget != nullptr && budget->is_entitled_to(request.total_bytes);

  // A request that is served at its first try is spared the recall of every heap. A heap that only
  // a carve-out uses is not watched until a try has recalled it.
  if (account_.has_waiters() && !watch_memory())
    return step::retry;
  bool watched = watching_ && !carve_outs_.has(budget);
  shared_heap* heap = request.heap != nullptr
                          ? &carve_outs_.heap_for_buffer(*request.heap, budget, request.total_bytes)
                          : nullptr;
  const bool needs_whole_range = request.is_growth() && request.reservation->used_bytes() == 0;
  if (next.needed_whole_range && !needs_whole_range)
    next.tried_at = 0;

  // It could have freed those segments itself. Another try would only take their room for its first
  // blocks, and the request that passes it would have to free them again.
  if (request.sizes.size() > 1 && next.tried_at >= last_gain_ &&
      next.obstacle.code == errc::out_of_memory && next.obstacle.cause != shortage::by_driver)
    next.tried_at = changes_;

  while (next.tried_at != changes_ && next.catch_up != queued::asked) {
    next.needed_whole_range = needs_whole_range;
    attempt result = take_evicting({heap,
                                    request.sizes,
                                    request.total_bytes,
                                    {budget},
                                    request.asker,
                                    false,
                                    entitled && budget->is_reservation(),
                                    &next});
    const auto* wait = std::get_if<heap_set::delay>(&result);
    if (wait != nullptr && *wait == heap_set::delay::borrower)
      return step::retry;
    if (const auto* taken = std::get_if<blocks>(&result)) {
      grant(*remove(request.number), *taken, is_own_memory);
      return step::next;
    }
    if (const auto* why = std::get_if<error>(&result)) {
      remove(request.number)->answer->fail(*why);
      return step::next;
    }
    if (const auto* by_others = std::get_if<overtaken>(&result)) {
      next.stops_device = by_others->on_device;
      next.catch_up = queued::asked;
      device_.release.send(catch_up{memory_.kind(), request.number});
      break;
    }

    next.catch_up = queued::unasked;
    next.obstacle = wait != nullptr ? shortage{errc::would_block, "segments are being freed"}
                                    : std::move(std::get<shortage>(result));
    if (next.obstacle.code == errc::over_budget)
      return step::next;
    if (!std::exchange(watched, true)) {
      const std::uint64_t before = changes_;
      if (!watch_memory(/*afresh=*/true))
        return step::retry;
      if (changes_ != before) // Those ahead of it must be tried again.
        return step::next;
      if (!carve_outs_.settle())
        return step::retry;
    } else if (next.obstacle.cause == shortage::by_driver && device_could_hold(request) &&
               !(entitled && budget->is_reservation())) {
      retry_driver();
      next.tried_at = changes_;
    } else if (next.obstacle.code == errc::out_of_memory &&
               ((entitled && budget->is_reservation()) || nothing_will_be_freed() ||
                next.obstacle.cause == shortage::by_driver)) {
      const shortage why = std::move(next.obstacle);
      refuse(*remove(request.number), why, errors_.usage_text());
      return step::next;
    } else {
      next.tried_at = changes_;
    }
  }
  if (next.catch_up == queued::asked && (entitled || !next.stops_device)) {
    queue_.hold_behind(request, instant::max());
    return step::next;
  }
  if (!watching_)
    return watch_memory() ? step::next : step::retry;
  return step::stop;
}

void admission::wait_for_budget(queued& next) {
  const waiter& request = *next.request;
  budget_state& budget = *request.budget;
  budget.notify_of_refund();
  const std::size_t returning = budget.returning_bytes.get();
  const std::size_t soon = budget.room_bytes() + returning;
  if (fits_its_budget(request))
    return;
  note_stuck(next, {errc::over_budget});
  const std::size_t short_bytes = request.total_bytes - std::min(request.total_bytes, soon);
  if (const auto until =
          holds_back(next, &budget, {short_bytes, 0, returning != 0 || is_room_coming(&budget)}))
    queue_.hold_behind(request, *until);
  else
    queue_.pass_over(request, soon + grants_.bytes_since(0, &budget));
}

void admission::wait_for_device(queued& next) {
  const waiter& request = *next.request;
  found_.is_short = true;
  const std::size_t there = free_bytes() + unspent_share_of(request.budget.get());
  const std::size_t short_bytes = request.total_bytes - std::min(request.total_bytes, there);
  std::optional until = instant::max();
  if (next.catch_up != queued::asked) {
    note_stuck(next, next.obstacle);
    const bool work_helps = next.obstacle.code == errc::would_block;
    found_.queued_work_helps = found_.queued_work_helps || work_helps;
    // In this order, since a block leaves the release actor only once it is on its heap's list.
    const bool more_is_coming = work_helps || account_.has_pending_blocks() || memory_.saw_return();
    until = holds_back(next, nullptr, {short_bytes, 0, more_is_coming});
  }

  if (until) {
    found_.holder = found_.holder != 0 ? found_.holder : request.number;
    found_.held_until = std::min(found_.held_until, *until);
    queue_.rule_out(request, 0);
  } else if (short_bytes == 0 && next.needed_whole_range) {
    queue_.skip(request); // Others of its size need less.
  } else {
    // One that is larger than this can neither be served soon nor hold others back.
    std::size_t most_bytes = there + grants_.bytes_since(0, nullptr);
    account_.heaps.for_each([&](const shared_heap& each) { most_bytes += each.work_bytes(); });
    queue_.rule_out(request, std::min(request.total_bytes, most_bytes + 1));
  }
}

// Reservations that are all waiting to grow will not end unless some get what they wait for.
std::optional<instant> admission::holds_back(queued& next, const budget_state* scope,
                                             hold_back::outlook seen) {
  if (!holders_.all_wait_in(scope))
    seen.overtaken_by = grants_.bytes_since(next.hold.since(), scope);
  return next.hold.judge(seen, instant::clock::now(), device_.next_request_number());
}

bool admission::watch_memory(bool afresh) {
  if (watching_ && !afresh)
    return true;
  if (watching_ && memory_.saw_return())
    memory_changed();
  carve_outs_.memory_changed();
  return watching_ = memory_.recall_and_watch([this](timeline& timeline, std::uint64_t number) {
    if (std::exchange(watched_[&timeline], number) != number)
      timeline.finished.when(number, [&actor = device_.actor, kind = memory_.kind()] {
        actor.send(memory_freed{kind});
      });
  });
}

/// A limit may be more than the device has.
bool admission::device_could_hold(const waiter& request) const noexcept {
  return memory_.kind() == memory_kind::pinned ||
         request.whole_bytes() <= device_.driver->traits().memory_bytes;
}

bool admission::nothing_will_be_freed() const noexcept {
  return memory_.is_empty() && carve_outs_.is_settled() && !carve_outs_.is_short();
}

void admission::grant(waiter& served, const blocks& taken, bool entitled) {
  retry_after_ = {};
  grants_in_turn_ += entitled ? 0 : 1;
  bytes_in_run_ += served.total_bytes;
  if (served.commit)
    return pager_->sparse().commit(served,
                                   log_grant(served.budget.get(), served.total_bytes, entitled));
  if (served.heap == nullptr)
    return grant_range(served, taken, entitled);
  for (block* each : taken) {
    each->grant = log_grant(served.budget.get(), each->memory.size(), entitled);
    if (auto* recorder = served.heap->recorder)
      recorder->allocated(*each, served.asker);
  }
  memory_.publish();
  served.grant(taken);
  served.answer = nullptr; // The grant may complete it later, once the blocks have been cleared.
}

void admission::retry_driver() noexcept {
  if (retry_at_ != instant::max())
    return;
  retry_after_ = std::clamp(2 * retry_after_, first_back_off, longest_back_off);
  retry_at_ = instant::clock::now() + retry_after_;
}

// An alarm cannot be called off, so one is set only if none will ring in time.
void admission::set_alarm() {
  const instant due =
      std::min({queue_.next_due(), found_.held_until, retry_at_, preempt_at_, suspect_at_});
  if (due == instant::max() || (!alarms_.empty() && *alarms_.begin() <= due))
    return;
  alarms_.insert(due);
  device_.actor.send(alarm{memory_.kind(), due}, due - instant::clock::now());
}

} // namespace troupe::detail
