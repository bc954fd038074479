#pragma once

#include "actors/heap/block.hpp"
#include "actors/mail/promise.hpp"
#include "actors/protocol/queue_length.hpp"
#include "actors/sync/this_thread.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace troupe::detail {

struct commit_order;
class shared_heap;

using instant = std::chrono::steady_clock::time_point;

/// A request that the device actor keeps until it can be served. Like a promise, it fails its
/// future if it is destroyed unanswered.
struct waiter {
  waiter() = default;
  waiter(const waiter&) = delete;
  waiter& operator=(const waiter&) = delete;

  ~waiter() {
    if (answer && !answer->decided())
      answer->fail(unanswered_error());
    if (counted_in != nullptr)
      counted_in->record_destroyed();
  }

  [[nodiscard]] bool is_growth() const noexcept { return grown_bytes != 0; }

  /// What its budget and its device must be able to hold at once.
  [[nodiscard]] std::size_t whole_bytes() const noexcept {
    return is_growth() ? grown_bytes : total_bytes;
  }

  std::uint64_t number = 0; ///< In the order of asking.
  int priority = 0;
  thread_id asker = this_thread_id();
  instant deadline = instant::max();
  bool is_tried_once = false;

  shared_heap* heap = nullptr;    ///< Null for a reservation or a commit.
  std::vector<std::size_t> sizes; ///< Of the blocks, or of the range that a reservation is to get.
  std::size_t total_bytes = 0;    ///< Of those, once they are rounded.
  std::shared_ptr<budget_state> budget;
  std::shared_ptr<budget_state> reservation; ///< What it is for, if not for blocks.
  std::size_t grown_bytes = 0;               ///< Its new size, if it is open already.
  std::shared_ptr<commit_order> commit;      ///< The device actor works out its bytes.
  queue_length* counted_in = nullptr;

  std::shared_ptr<future_core> answer;
  callable<std::span<block* const>> grant; ///< Completes `answer`, unless there is an `on_success`.

  /// A growth's or a commit's. The device actor sets it as it answers. It runs unless a
  /// cancellation has won, and before anyone can see the answer.
  std::shared_ptr<job> on_success;

  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

} // namespace troupe::detail
