// Saying what is short: in errors, to those who watch for pressure, and in the log.

#include "actors/device/admission.hpp"
#include "actors/shared/charge.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

using namespace std::chrono_literals;

/// A wait that no queued work can end is warned of after so long, and such warnings are so far
/// apart.
constexpr auto stall_time = 1s;
constexpr auto between_warnings = 10s;

constexpr const char* stalled_text =
    "no queued work can end the wait, which lasts until the program drops memory that it holds";

bool has_unfinished_work(const device_state& device) noexcept {
  bool found = false;
  device.streams.for_each([&](const stream_state& stream) {
    found = found || !stream.timeline.finished.reached(stream.timeline.submitted());
  });
  return found;
}

} // namespace

std::string admission::title_of(const budget_state& budget) {
  return fmt::format("{}the budget \"{}\"", budget.is_reservation() ? "its reservation in " : "",
                     budget.name);
}

shortage admission::budget_is_full(const budget_state& budget) {
  return {errc::over_budget,
          fmt::format("{} has {} of {} in use", title_of(budget), format_bytes(budget.used_bytes()),
                      format_bytes(budget.limit_bytes()))};
}

std::string admission::behind(const waiter& head) const {
  return fmt::format(
      "a request for {}{} is waiting ahead of it, among {} in all", format_bytes(head.total_bytes),
      head.budget ? " in " + title_of(*head.budget) : "", account_.published.waiters.get());
}

void admission::refuse(const waiter& refused, const shortage& why, const std::string& usage_text) {
  const bool is_one_block = refused.heap != nullptr && refused.sizes.size() == 1;
  const std::size_t bytes = is_one_block ? refused.sizes.front() : refused.whole_bytes();
  if (auto* recorder = refused.heap != nullptr ? refused.heap->recorder : nullptr)
    recorder->add(event::refused{refused.heap, bytes, why.code, refused.budget.get()}, {},
                  refused.asker);
  const char* verb = refused.commit        ? "commit"
                     : refused.is_growth() ? "grow a reservation to"
                                           : "reserve";
  refused.answer->fail(
      errors_.refusal(refused.heap != nullptr ? "allocate" : verb, bytes, why, usage_text));
}

void admission::add(watch_pressure wanted) {
  if (const error* why = closed_ ? &*closed_ : device_.lost.get())
    return wanted.answer.fail(*why);
  if (wanted.answer.answered()->decided()) // Its withdrawal came first.
    return;
  pressure_watchers_.emplace(wanted.number, std::move(wanted.answer));
  queue_.resume_all(); // So that those who wait already are looked at.
}

/// Zero if queued work or an eviction will give back enough.
std::size_t admission::bytes_short(std::size_t bytes, const budget_state* budget,
                                   const shortage& why) const noexcept {
  if (pressure_watchers_.empty() ||
      is_room_coming(why.code == errc::over_budget ? budget : nullptr))
    return 0;
  if (why.code == errc::over_budget) {
    const std::size_t there = budget->limit_bytes() + budget->returning_bytes.get();
    return std::max(budget->used_bytes() + bytes, there) - there;
  }
  const bool entitled = budget != nullptr && budget->is_entitled_to(bytes);
  const std::size_t wanted = bytes + (entitled ? 0 : carve_outs_.missing_bytes());
  if (const std::size_t there = free_bytes(); wanted > there)
    return wanted - there;
  return why.code == errc::out_of_memory ? bytes : 0;
}

void admission::report_pressure(std::size_t bytes_short, const budget_state* budget,
                                bool over_budget) {
  // Nothing that the host drops would make a reservation larger.
  if (bytes_short == 0 || (over_budget && budget->is_reservation()))
    return;
  if (budget != nullptr && budget->is_reservation())
    budget = budget->parent.get();
  const memory_pressure news{bytes_short, budget != nullptr ? budget->handle() : troupe::budget{},
                             over_budget};
  for (auto& [number, answer] : pressure_watchers_)
    answer.succeed(news);
  pressure_watchers_.clear();
}

void admission::note_stuck(queued& stuck, const shortage& why) {
  const waiter& request = *stuck.request;
  const std::size_t missing = bytes_short(request.total_bytes, request.budget.get(), why);
  if (missing != 0) {
    // Where memory is fragmented, a drop that did not help leaves the amount as it was.
    const bool over_budget = why.code == errc::over_budget;
    const std::size_t held = over_budget ? 0 : account_.kept_bytes();
    if (missing != stuck.reported_bytes || held < stuck.held_when_reported) {
      stuck.reported_bytes = missing;
      stuck.held_when_reported = held;
      report_pressure(missing, request.budget.get(), over_budget);
    }
  }

  if (!stuck.warned_of && queue_.find(suspect_) == nullptr) {
    suspect_ = request.number;
    suspect_changes_ = changes_;
    suspect_at_ = std::max(instant::clock::now() + stall_time, quiet_until_);
  }
}

/// Nothing if only another waiter is known to be in its way.
std::optional<shortage> admission::obstacle_to(const queued& stuck) const {
  const waiter& request = *stuck.request;
  if (!can_afford({request.budget.get()}, request.total_bytes))
    return shortage{errc::over_budget, "waiting for " + title_of(*request.budget)};
  if (stuck.tried_at == changes_)
    return shortage{stuck.obstacle.code, "waiting for memory: " + errors_.explain(stuck.obstacle),
                    stuck.obstacle.cause};
  if (request.total_bytes > free_bytes())
    return shortage{errc::out_of_memory, "waiting for memory: it does not fit beside what is held"};
  return std::nullopt;
}

const budget_state* admission::scope_of(const queued& stuck, const shortage& why) noexcept {
  return why.code == errc::over_budget ? stuck.request->budget.get() : nullptr;
}

// A task may be all that keeps a reservation open.
bool admission::is_stalled(const queued& stuck, const shortage& why) const {
  const budget_state* scope = scope_of(stuck, why);
  const bool work_holds_some =
      scope != nullptr ? scope->returning_bytes.get() != 0 : why.code == errc::would_block;
  return !work_holds_some && !is_room_coming(scope) && why.cause != shortage::by_driver &&
         (holders_.bytes_in(scope) == 0 || !has_unfinished_work(device_));
}

void admission::warn_of(queued& stalled, const shortage& why, instant now) {
  if (std::exchange(stalled.warned_of, true) || now < quiet_until_)
    return;
  quiet_until_ = now + between_warnings;
  device_.runtime.log.write(log_level::warning,
                            fmt::format("a request for {} on {} is {}; {} ({})",
                                        format_bytes(stalled.request->total_bytes),
                                        to_string(device_.place_of(memory_.kind())), why.reason,
                                        stalled_text, errors_.usage_text()));
}

// One that is not stalled by then becomes a suspect again at the next change. Reservations that
// come and go are no stall, although the device may be idle between their tasks.
void admission::look_for_stall() {
  const instant now = instant::clock::now();
  queued* suspect = queue_.find(suspect_);
  if (suspect != nullptr && now < suspect_at_)
    return;
  suspect_ = 0;
  suspect_at_ = instant::max();
  if (const auto why = suspect != nullptr ? obstacle_to(*suspect) : std::nullopt;
      why && is_stalled(*suspect, *why) &&
      (changes_ == suspect_changes_ || holders_.bytes_in(scope_of(*suspect, *why)) == 0))
    warn_of(*suspect, *why, now);
}

/// Returns whether any has.
bool admission::time_out_waiters() {
  const instant now = instant::clock::now();
  std::string usage_text;
  for (queued* late = queue_.most_impatient();
       late != nullptr && late->request->deadline <= now && late->catch_up != queued::asked;
       late = queue_.most_impatient()) {
    const waiter& request = *late->request;
    if (usage_text.empty())
      usage_text = errors_.usage_text();

    std::string reason = "waiting for memory";
    const queued* holder = queue_.find(found_.holder);
    if (const auto why = obstacle_to(*late)) {
      reason = why->reason;
      if (is_stalled(*late, *why)) {
        reason += std::string{"; "} + stalled_text;
        if (!request.is_tried_once && holders_.bytes_in(scope_of(*late, *why)) == 0)
          warn_of(*late, *why, now);
      }
    } else if (const waiter* head = queue_.holder_of(request.budget.get()); head || holder) {
      reason = "while " + behind(head != nullptr ? *head : *holder->request);
    }
    refuse(*remove(request.number), {errc::timed_out, "it timed out " + reason}, usage_text);
  }
  return !usage_text.empty();
}

} // namespace troupe::detail
