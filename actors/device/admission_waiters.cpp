// The requests that wait: their turns, what wakes them, and their deadlines.

#include "actors/device/admission.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

bool fits_its_budget(const waiter& request) noexcept {
  return can_afford({request.budget.get()}, request.total_bytes);
}

} // namespace

void admission::add(std::unique_ptr<waiter> newcomer) {
  ++newcomers_;
  const error* why = closed_ ? &*closed_ : device_.lost.get();
  if (why != nullptr)
    newcomer->answer->fail(*why);
  else if (const auto hopeless = never_fits(
               {newcomer->heap, newcomer->sizes, newcomer->total_bytes, {newcomer->budget.get()}}))
    refuse(*newcomer, *hopeless, errors_.usage_text());
  else if (!newcomer->answer->decided()) // Its withdrawal may have come first.
    queue_.add(std::move(newcomer));
}

bool admission::serve_waiters() {
  // Admitted work may have filled the budget of the one that is stuck, which must then step aside.
  if (const waiter* next = queue_.next(); next != nullptr && !fits_its_budget(*next))
    stuck_.reset();
  do {
    if (!serve_in_turn())
      return false;
    time_out_waiters();
  } while (queue_.next() != nullptr && queue_.next()->number != stuck_);

  if (newcomers_ != 0)
    account_.waiters_seen(std::exchange(newcomers_, 0));
  return true;
}

void admission::close(const error& why) {
  if (!closed_)
    closed_ = why;
  while (const waiter* each = queue_.most_impatient())
    queue_.remove(each->number)->answer->fail(*closed_);
}

bool admission::serve_in_turn() {
  // A request that is served at its first try is spared the recall of every heap.
  bool watching = false;
  while (waiter* next = queue_.next()) {
    if (next->number == stuck_)
      return true;
    if (account_.has_waiters() && !watching && !(watching = watch_memory()))
      return false;

    budget_state* budget = next->budget.get();
    const attempt result =
        take({next->heap, next->sizes, next->total_bytes, {budget}, next->asker});
    const auto* why_not = std::get_if<shortage>(&result);
    const auto* wait = std::get_if<heap_set::delay>(&result);

    if (const auto* taken = std::get_if<blocks>(&result)) {
      grant(*queue_.remove(next->number), *taken);
    } else if (const auto* why = std::get_if<error>(&result)) {
      queue_.remove(next->number)->answer->fail(*why);
    } else if (wait != nullptr && *wait == heap_set::delay::borrower) {
      return false;
    } else if (why_not != nullptr && why_not->code == errc::over_budget) {
      budget->notify_of_refund();
      if (!fits_its_budget(*next))
        queue_.step_aside(budget);
    } else if (!watching) {
      if (!(watching = watch_memory()))
        return false;
    } else if (why_not != nullptr && why_not->code == errc::out_of_memory &&
               (next->admitted || nothing_will_be_freed())) {
      refuse(*queue_.remove(next->number), *why_not, errors_.usage_text());
    } else {
      stuck_ = next->number;
      next->obstacle = why_not != nullptr ? errors_.explain(*why_not) : "";
    }
  }
  return true;
}

/// Arranges for a `memory_freed` when a block comes back, or when a command finishes that may be
/// using free memory. What happened before, the next attempt sees.
bool admission::watch_memory() {
  return memory_.recall_and_watch([this](timeline& timeline, std::uint64_t number) {
    if (std::exchange(watched_[&timeline], number) != number)
      timeline.finished.when(number, [&actor = device_.actor, kind = memory_.kind()] {
        actor.send(memory_freed{kind});
      });
  });
}

bool admission::nothing_will_be_freed() const noexcept {
  return reservation_bytes_ == 0 && memory_.is_empty();
}

void admission::grant(waiter& served, const blocks& taken) {
  if (served.heap == nullptr) {
    reservations_.insert(served.reservation);
    reservation_bytes_ += served.total_bytes;
    account_.promised_bytes.add(static_cast<std::ptrdiff_t>(served.total_bytes));
  } else if (auto* recorder = served.heap->recorder) {
    for (const block* each : taken)
      recorder->allocated(*each, served.asker);
  }
  memory_.publish();
  served.grant(taken);
  served.answer = nullptr; // The grant may complete it later, once the blocks have been cleared.
}

void admission::refuse(const waiter& refused, const shortage& why, const std::string& usage_text) {
  const std::size_t bytes = refused.sizes.size() == 1 ? refused.sizes[0] : refused.total_bytes;
  if (auto* recorder = refused.heap != nullptr ? refused.heap->recorder : nullptr)
    recorder->add(event::refused{refused.heap, bytes, why.code, refused.budget.get()}, {},
                  refused.asker);
  refused.answer->fail(
      errors_.refusal(refused.heap != nullptr ? "allocate" : "reserve", bytes, why, usage_text));
}

std::string admission::obstacle_to(const waiter& late) const {
  const budget_state* budget = late.budget.get();
  if (!fits_its_budget(late))
    return "waiting for " + title_of(*budget);
  const waiter* head = queue_.first_of(budget) != &late ? queue_.first_of(budget) : queue_.next();
  if (head != nullptr && head != &late)
    return "while " + behind(*head);
  return late.obstacle.empty() ? "waiting for memory" : "waiting for memory: " + late.obstacle;
}

void admission::time_out_waiters() {
  const waiter* first = queue_.most_impatient();
  if (first == nullptr || first->deadline == instant::max())
    return;

  const instant now = instant::clock::now();
  std::string usage_text;
  for (; first != nullptr && first->deadline <= now; first = queue_.most_impatient()) {
    if (usage_text.empty())
      usage_text = errors_.usage_text();
    const shortage why{errc::timed_out, "it timed out " + obstacle_to(*first)};
    refuse(*queue_.remove(first->number), why, usage_text);
  }

  // An alarm cannot be called off, so one is set only if none will ring in time.
  if (first != nullptr && first->deadline != instant::max() &&
      (alarms_.empty() || first->deadline < *alarms_.begin())) {
    alarms_.insert(first->deadline);
    device_.actor.send(alarm{memory_.kind(), first->deadline}, first->deadline - now);
  }
}

} // namespace troupe::detail
