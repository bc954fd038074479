#include "actors/shared/budget_state.hpp"

#include "actors/shared/runtime_state.hpp"

#include <cassert>

namespace troupe::detail {

budget_state::budget_state(device_state& device, std::string name, std::size_t limit_bytes,
                           bool clears)
    : device(device), name(std::move(name)), limit_bytes(limit_bytes),
      tenant(device.next_request_number()), clears(clears) {
  device.tenants.add(tenant);
  device.runtime.record(event::budget_made{this}, this->name);
}

budget_state::budget_state(std::shared_ptr<budget_state> parent, std::size_t limit_bytes)
    : device(parent->device), name(parent->name), limit_bytes(limit_bytes),
      parent(std::move(parent)), tenant(this->parent->tenant), clears(this->parent->clears) {
  device.runtime.record(event::budget_made{this}, name);
}

bool budget_state::try_charge(std::size_t bytes) noexcept {
  std::uint64_t word = word_;
  do {
    if (bytes > limit_bytes - (word & count_mask))
      return false;
  } while (!word_.compare_exchange_weak(word, word + bytes));
  peak_bytes.raise_to((word & count_mask) + bytes);
  if (is_reservation())
    device.main_memory.promised_bytes.subtract(static_cast<std::ptrdiff_t>(bytes));
  return true;
}

void budget_state::refund(std::size_t bytes) noexcept {
  const std::uint64_t word = word_.fetch_sub(bytes);
  assert((word & count_mask) >= bytes);
  if ((word & closed) != 0)
    parent->refund(bytes);
  else if (is_reservation())
    device.main_memory.promised_bytes.add(static_cast<std::ptrdiff_t>(bytes));
  if ((word & notify) != 0 && (word_.fetch_and(~notify) & notify) != 0)
    device.actor.send(budget_refunded{this});
}

void budget_state::close() noexcept {
  const std::size_t unspent = limit_bytes - (word_.fetch_or(closed) & count_mask);
  device.main_memory.promised_bytes.subtract(static_cast<std::ptrdiff_t>(unspent));
  parent->refund(unspent);
  device.actor.send(reservation_ended{shared_from_this()});
}

} // namespace troupe::detail
