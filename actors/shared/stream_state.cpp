#include "actors/shared/stream_state.hpp"

#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {
namespace {

/// A loop of frees takes one fence in this time, and what it freed is idle soon after it ends.
constexpr std::chrono::milliseconds longest_debt{2};

/// Devices that share their events go by the first of their kind.
std::optional<place> event_domain_of(const device_state& device) noexcept {
  if (device.driver->events() == nullptr)
    return std::nullopt;
  return device.driver->traits().events_cross_devices ? place{device.where.kind} : device.where;
}

} // namespace

stream_state::stream_state(device_state& device, std::size_t index)
    : device(device), index(index), timeline(this, event_domain_of(device)) {
  (void)timeline.retire_after(timeline.close()); // Others can find this place before it opens.
}

void stream_state::open(std::shared_ptr<stream_mail> new_mail, bool paused) noexcept {
  assert(handle_count() == 0 && timeline.finished.reached(timeline.submitted()));
  mail = std::move(new_mail);
  native_ = facts.native;
  adopted_ = !owned;
  host_launches_ = !owned;
  transient_after_ = UINT64_MAX;
  issue_limit_ = paused ? timeline.submitted() : UINT64_MAX;
  timeline.reopen();
  unread.move_to(unread_of_closed);
  handles_ = (std::uint64_t{generation()} << 32) + 1;
}

bool stream_state::retain(std::uint32_t wanted_generation) noexcept {
  std::uint64_t word = handles_;
  do {
    if (word >> 32 != wanted_generation || (word & count_mask) == 0)
      return false;
  } while (!handles_.compare_exchange_weak(word, word + 1));
  return true;
}

std::uint64_t stream_state::release() noexcept {
  assert(handle_count() != 0);
  const std::size_t left = --handles_ & count_mask;
  return left == 0 ? close() : left <= loans_ ? become_transient() : 0;
}

void stream_state::retain_for_loan() noexcept {
  ++loans_;
  ++handles_;
}

void stream_state::release_loan() noexcept {
  const bool last = (--handles_ & count_mask) == 0;
  --loans_;
  if (last) {
    become_transient();
    close();
  }
}

// Zero first: any command whose turn began before then is among those submitted by now.
std::uint64_t stream_state::become_transient() noexcept {
  if (std::uint64_t never = UINT64_MAX; transient_after_.compare_exchange_strong(never, 0))
    transient_after_ = timeline.submitted();
  return transient_after_;
}

std::uint64_t stream_state::close() noexcept {
  // A copy, since the next generation may begin once this one has closed.
  const auto closing = mail;
  if (has_host_launches())
    fence(); // Its last: later fences of this generation answer with it.
  const std::uint64_t last = timeline.close();
  closing->wake();
  issuer.offer_fence();
  issuer.retire_if_done();
  return last;
}

// It cannot be refused, but none is added while one is queued, so they stay bounded.
std::uint64_t stream_state::fence() noexcept {
  const std::uint64_t number = timeline.events.next_to_record();
  if (!timeline.take_ticket_number(number))
    return std::min(number, timeline.submitted());
  if (device.runtime.settings.shortcut)
    issuer.open_fence(number);
  else
    send(make_fence(number));
  return number;
}

command_ptr stream_state::make_fence(std::uint64_t number) noexcept {
  command_ptr made = nofail(make_command);
  made->result->command = {&timeline, number};
  return made;
}

// The number first: if a handle is still out after that, the closing fence is yet to be taken.
std::uint64_t stream_state::owe_fence() noexcept {
  const std::uint64_t number = timeline.events.next_to_record();
  if (handle_count() == 0 || timeline.is_closed())
    return fence();
  owed_fence_.raise_to(number);
  return number;
}

std::uint64_t stream_state::owe_fence_briefly() noexcept {
  const std::uint64_t number = owe_fence();
  if (number > timeline.submitted() && !fence_due_ && !fence_due_.exchange(true))
    device.actor.send(fence_is_due{this}, longest_debt);
  return number;
}

std::uint64_t stream_state::make_good(std::uint64_t number) noexcept {
  return number > timeline.submitted() ? std::min(number, fence()) : number;
}

bool stream_state::is_capturing() const {
  return !is_transient() && device.driver->is_capturing(facts.native);
}

command_id stream_state::work_so_far() noexcept {
  if (has_host_launches())
    fence();
  return {&timeline, timeline.submitted()};
}

bool stream_state::try_number(command& work, std::size_t max_backlog, bool is_barrier) {
  const timeline::ticket ticket = timeline.take_ticket(max_backlog);
  if (ticket.verdict == timeline::ticket::closed)
    throw shut_down_error();
  if (ticket.verdict == timeline::ticket::full)
    return false;
  work.result->command = {&timeline, ticket.number};
  last_work_.raise_to(ticket.number);
  if (is_barrier)
    last_barrier_.raise_to(ticket.number);
  device.runtime.record(event::submitted{work.result->command}, work.name);
  return true;
}

void stream_state::send(command_ptr work) const noexcept {
  const auto own = mail; // A copy, since the next generation may begin before this returns.
  own->send(std::move(work));
}

// Zero first: any command whose turn began before then is among those submitted by now.
void stream_state::pause_issue() noexcept {
  issue_limit_ = 0;
  issue_limit_ = timeline.submitted();
  wake();
}

void stream_state::resume_issue() noexcept {
  issue_limit_ = UINT64_MAX;
  wake();
}

void stream_state::wake() noexcept {
  mail->wake();
  issuer.offer_fence();
}

bool stream_state::try_stage(std::size_t bytes) noexcept {
  std::size_t staged = staged_bytes_;
  while (staged < device.max_staged_bytes)
    if (staged_bytes_.compare_exchange_weak(staged, staged + bytes))
      return true;
  return false;
}

std::size_t stream_state::held_bytes() const noexcept {
  const shared_heap* shares = buffers->for_shares.get();
  return buffers->live_bytes() + (scratch != buffers ? scratch->live_bytes() : 0) +
         (shares != nullptr ? shares->live_bytes() : 0);
}

void stream_state::publish(const stream_resources& held) noexcept {
  published.resources.set(held.objects.size());
  published.workspace_bytes.set(held.workspace.size());
}

} // namespace troupe::detail
