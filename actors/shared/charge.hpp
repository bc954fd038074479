#pragma once

#include "actors/protocol/to_device.hpp"
#include "actors/shared/budget_state.hpp"

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace troupe::detail {

[[nodiscard]] bool can_afford(charge_target target, std::size_t bytes) noexcept;

/// Charges for all the blocks or none, and notes on each its budget and its `foreign` part.
/// @pre The caller holds their heaps.
[[nodiscard]] bool try_charge(charge_target target, std::span<block* const> allocated) noexcept;

/// Refunds a block's charge, if it has one.
void refund(block& done_with) noexcept;

/// Takes the charge off a block that its heap may reuse early, and refunds it once the work on the
/// block has finished. @pre It counts among the budget's `returning_bytes`.
void refund_when_idle(block& reusable) noexcept;

/// What one task on a GPU owes its budget for scratch memory that it is done with, until it has
/// finished. Later work of that stream may reuse the memory at once, so it may take over the
/// charge. Only `credit_` is shared, with those later tasks, and each takes its part atomically.
class task_credit {
public:
  /// `earlier` are the credits of the stream's unfinished tasks with this budget, oldest first.
  task_credit(std::shared_ptr<budget_state> budget,
              std::vector<std::weak_ptr<task_credit>> earlier) noexcept
      : budget(std::move(budget)), earlier_(std::move(earlier)) {}
  task_credit(const task_credit&) = delete;
  task_credit& operator=(const task_credit&) = delete;
  ~task_credit();

  // For the stream's running task.

  void take_over_temporary(block& allocated) noexcept;

  /// Turns the temporaries of a task that has returned into credit, and gives all its credit.
  std::size_t close() noexcept;

  // For that task, or the device actor on its behalf.

  void take_over_freed(block& freed) noexcept;

  [[nodiscard]] std::size_t temporary_bytes() const noexcept { return temporary_bytes_; }

  /// Its own and that of the earlier credits.
  [[nodiscard]] std::size_t available() const noexcept;

  /// Charges the budget only for what the credit does not cover.
  [[nodiscard]] bool try_charge(std::size_t bytes) noexcept;

  const std::shared_ptr<budget_state> budget;

private:
  std::size_t take_over(block& charged) noexcept;
  std::size_t take_credit(std::size_t most) noexcept;

  const std::vector<std::weak_ptr<task_credit>> earlier_;
  std::atomic<std::size_t> credit_{0};
  std::size_t temporary_bytes_ = 0;
};

} // namespace troupe::detail
