#pragma once

#include "troupe/fwd.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace troupe::detail {

/// How many requests wait in one queue, and how many of those that did are still in a mailbox.
struct queue_length {
  std::atomic<std::size_t> unanswered{0};
  std::atomic<std::size_t> records{0};
};

/// The count behind a `budget`. Any thread charges and refunds; the device actor keeps its waiters.
class budget_state : public std::enable_shared_from_this<budget_state> {
public:
  budget_state(device_state& device, std::string name, std::size_t limit_bytes,
               std::shared_ptr<budget_state> parent = nullptr);

  [[nodiscard]] bool is_reservation() const noexcept { return parent != nullptr; }
  [[nodiscard]] std::size_t used_bytes() const noexcept { return word_ & count_mask; }

  [[nodiscard]] bool try_charge(std::size_t bytes) noexcept;

  /// @pre The caller holds no heap, since this may send a message.
  void refund(std::size_t bytes) noexcept;

  /// Has the next refund send `budget_refunded`. For the device actor.
  void notify_of_refund() noexcept { word_.fetch_or(notify); }

  /// Ends a reservation. What it has not spent returns to its parent now, and the rest as it comes.
  void close() noexcept;

  device_state& device;
  const std::string name;
  const std::size_t limit_bytes;
  const std::shared_ptr<budget_state> parent;

  std::atomic<std::uint64_t> peak_bytes{0};
  std::atomic<std::size_t> returning_bytes{0}; ///< Used, but only until queued work has finished.
  std::atomic<std::size_t> live_bytes{0}; ///< Of the blocks that are charged and not yet dropped.
  queue_length waiters;

private:
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;
  static constexpr std::uint64_t notify = std::uint64_t{1} << 62;
  static constexpr std::uint64_t count_mask = notify - 1;

  std::atomic<std::uint64_t> word_{0};
};

/// Refunds a block's charge, if it has one.
void refund(block& done_with) noexcept;

/// What one task on a GPU owes its budget for scratch memory that it is done with, until it has
/// finished. Later work of that stream may reuse the memory at once, so it may take over the
/// charge.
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

/// Whom an allocation is charged to, if anyone.
struct charge_target {
  [[nodiscard]] bool can_afford(std::size_t bytes) const noexcept;

  /// Charges for all the blocks or none, and notes that on them.
  [[nodiscard]] bool try_charge(std::span<block* const> allocated) const noexcept;

  budget_state* budget = nullptr;
  detail::task_credit* credit = nullptr; ///< One of that budget's, to draw on first.
};

} // namespace troupe::detail
