#pragma once

#include <atomic>
#include <cstddef>

namespace troupe::detail {

/// Bounds one queue of waiters before they reach the device actor. Any thread may call it.
///
/// A waiter counts until it is answered. One that was cancelled still takes room in a mailbox, so
/// its record counts too, until it is destroyed, against a looser bound.
class queue_length {
public:
  /// Returns false if the queue is full. The record counts either way.
  [[nodiscard]] bool try_join(std::size_t most) noexcept {
    const bool mailboxes_are_full = records_++ >= most + most_in_mailboxes;
    if (unanswered_++ < most && !mailboxes_are_full)
      return true;
    --unanswered_;
    return false;
  }

  void waiter_answered() noexcept { --unanswered_; }
  void record_destroyed() noexcept { --records_; }
  [[nodiscard]] std::size_t unanswered() const noexcept { return unanswered_; }

private:
  static constexpr std::size_t most_in_mailboxes = 16384;

  std::atomic<std::size_t> unanswered_{0};
  std::atomic<std::size_t> records_{0};
};

} // namespace troupe::detail
