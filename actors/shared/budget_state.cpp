#include "actors/shared/budget_state.hpp"

#include "actors/shared/state.hpp"

namespace troupe::detail {

budget_state::budget_state(device_state& device, std::string name, std::size_t limit_bytes,
                           std::shared_ptr<budget_state> parent)
    : device(device), name(std::move(name)), limit_bytes(limit_bytes), parent(std::move(parent)) {}

bool budget_state::try_charge(std::size_t bytes) noexcept {
  std::uint64_t word = word_;
  do {
    if (bytes > limit_bytes - (word & count_mask))
      return false;
  } while (!word_.compare_exchange_weak(word, word + bytes));
  raise_to(peak_bytes, (word & count_mask) + bytes);
  if (is_reservation())
    device.main_memory.promised_bytes -= static_cast<std::ptrdiff_t>(bytes);
  return true;
}

void budget_state::refund(std::size_t bytes) noexcept {
  const std::uint64_t word = word_.fetch_sub(bytes);
  if ((word & closed) != 0)
    parent->refund(bytes);
  else if (is_reservation())
    device.main_memory.promised_bytes += static_cast<std::ptrdiff_t>(bytes);
  if ((word & notify) != 0 && (word_.fetch_and(~notify) & notify) != 0)
    device.actor.send(budget_refunded{this});
}

void budget_state::close() noexcept {
  const std::size_t unspent = limit_bytes - (word_.fetch_or(closed) & count_mask);
  device.main_memory.promised_bytes -= static_cast<std::ptrdiff_t>(unspent);
  parent->refund(unspent);
  device.actor.send(reservation_ended{shared_from_this()});
}

void refund(block& done_with) noexcept {
  if (const auto budget = std::move(done_with.budget))
    budget->refund(done_with.memory.size());
}

task_credit::~task_credit() {
  const std::size_t owed = credit_ + temporary_bytes_;
  budget->refund(owed);
  budget->returning_bytes -= owed;
}

std::size_t task_credit::close() noexcept {
  return credit_ += std::exchange(temporary_bytes_, 0);
}

void task_credit::take_over_temporary(block& allocated) noexcept {
  temporary_bytes_ += take_over(allocated);
}

void task_credit::take_over_freed(block& freed) noexcept {
  credit_ += take_over(freed);
}

std::size_t task_credit::available() const noexcept {
  std::size_t bytes = credit_;
  for (const auto& each : earlier_)
    if (const auto unfinished = each.lock())
      bytes += unfinished->credit_;
  return bytes;
}

bool task_credit::try_charge(std::size_t bytes) noexcept {
  std::size_t covered = take_credit(bytes);
  for (auto each = earlier_.rbegin(); each != earlier_.rend() && covered < bytes; ++each)
    if (const auto unfinished = each->lock())
      covered += unfinished->take_credit(bytes - covered);
  if (!budget->try_charge(bytes - covered)) {
    credit_ += covered;
    return false;
  }
  budget->returning_bytes -= covered;
  return true;
}

std::size_t task_credit::take_credit(std::size_t most) noexcept {
  std::size_t credit = credit_;
  while (!credit_.compare_exchange_weak(credit, credit - std::min(credit, most))) {
  }
  return std::min(credit, most);
}

std::size_t task_credit::take_over(block& charged) noexcept {
  if (charged.budget != budget)
    return 0;
  charged.budget.reset();
  budget->live_bytes -= charged.memory.size();
  budget->returning_bytes += charged.memory.size();
  return charged.memory.size();
}

bool charge_target::can_afford(std::size_t bytes) const noexcept {
  return budget == nullptr || bytes <= budget->limit_bytes - budget->used_bytes() +
                                           (credit != nullptr ? credit->available() : 0);
}

bool charge_target::try_charge(std::span<block* const> allocated) const noexcept {
  if (budget == nullptr)
    return true;
  std::size_t bytes = 0;
  for (const block* each : allocated)
    bytes += each->memory.size();
  if (!(credit != nullptr ? credit->try_charge(bytes) : budget->try_charge(bytes)))
    return false;
  budget->live_bytes += bytes;
  for (block* each : allocated)
    each->budget = budget->shared_from_this();
  return true;
}

} // namespace troupe::detail
