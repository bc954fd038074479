#include "actors/shared/charge.hpp"

#include "actors/shared/stream_state.hpp"

namespace troupe::detail {

void refund(block& done_with) noexcept {
  if (const auto budget = std::move(done_with.budget))
    budget->refund(done_with.memory.size());
}

// A fence that is only owed may never come, so no charge waits for one.
void refund_when_idle(block& reusable) noexcept {
  timeline& own = *reusable.owner->timeline;
  const std::uint64_t last = std::min(reusable.ready_after, own.submitted());
  own.stream->last_early_return.raise_to(last);
  own.finishing.when(last, [budget = std::move(reusable.budget), bytes = reusable.memory.size()] {
    budget->refund_returning(bytes);
  });
}

task_credit::~task_credit() {
  budget->refund_returning(credit_ + temporary_bytes_);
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
  budget->returning_bytes.subtract(covered);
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
  budget->live_bytes.subtract(charged.memory.size());
  budget->returning_bytes.add(charged.memory.size());
  return charged.memory.size();
}

bool can_afford(charge_target target, std::size_t bytes) noexcept {
  const auto [budget, credit] = target;
  return budget == nullptr ||
         bytes <= budget->room_bytes() + (credit != nullptr ? credit->available() : 0);
}

bool try_charge(charge_target target, std::span<block* const> allocated) noexcept {
  const auto [budget, credit] = target;
  if (budget == nullptr)
    return true;
  std::size_t bytes = 0;
  for (const block* each : allocated)
    bytes += each->memory.size();
  if (!(credit != nullptr ? credit->try_charge(bytes) : budget->try_charge(bytes)))
    return false;
  budget->live_bytes.add(bytes);
  for (block* each : allocated) {
    each->budget = budget->shared_from_this();
    each->foreign = shared_heap::of(*each).tenants().foreign_to(budget->tenant, each->memory);
  }
  return true;
}

} // namespace troupe::detail
