#include "actors/order/timeline.hpp"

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

void await(progress& counter, std::uint64_t number) noexcept {
  if (counter.reached(number))
    return;
  const auto reached = nofail([] { return std::make_shared<future_core>(); });
  counter.when(number, [reached] { reached->succeed(); });
  reached->await_answer();
}

} // namespace troupe::detail
