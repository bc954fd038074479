#include "actors/order/timeline.hpp"

#include "actors/mail/promise.hpp"

namespace troupe::detail {

timeline::ticket timeline::take_ticket(std::size_t max_backlog) noexcept {
  std::uint64_t last = tickets_.load();
  do {
    if ((last & closed_bit) != 0)
      return {ticket::closed, 0};
    if (last >= finished.value() + max_backlog)
      return {ticket::full, 0};
  } while (!tickets_.compare_exchange_weak(last, last + 1));
  return {ticket::granted, last + 1};
}

void timeline::reserve_wait(timeline* other) {
  waited_at_.reserve(other);
  waited_for_.reserve(other);
}

void timeline::note_wait(std::uint64_t number, command_id other) {
  // `follower_of` reads in the opposite order, so it can err only towards a later command.
  waited_at_.raise({other.timeline, number});
  waited_for_.raise(other);
}

std::uint64_t timeline::follower_of(command_id other) const noexcept {
  if (other.timeline == this)
    return other.number;
  return waited_for_.number_on(other.timeline) >= other.number
             ? waited_at_.number_on(other.timeline)
             : 0;
}

void await(progress& counter, std::uint64_t number) {
  if (!counter.reached(number))
    ask<void>([&](promise<void> reached) {
      counter.when(number, [reached = std::move(reached)]() mutable { reached.succeed(); });
    });
}

void when_finished(std::vector<command_id> commands, job reaction) {
  while (!commands.empty() && has_finished(commands.back()))
    commands.pop_back();
  if (commands.empty())
    return reaction();

  const command_id next = commands.back();
  next.timeline->finished.when(
      next.number, [rest = std::move(commands), reaction = std::move(reaction)]() mutable {
        when_finished(std::move(rest), std::move(reaction));
      });
}

} // namespace troupe::detail
