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
#include <string>
#include <vector>

namespace troupe::detail {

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

  std::uint64_t number = 0; ///< In the order of asking.
  int priority = 0;
  bool admitted = false; ///< It spends a reservation, and so passes the other waiters.
  thread_id asker = this_thread_id();
  instant deadline = instant::max();

  shared_heap* heap = nullptr;    ///< Null for a reservation.
  std::vector<std::size_t> sizes; ///< Of the blocks.
  std::size_t total_bytes = 0;    ///< Of the blocks once they are rounded, or of the reservation.
  std::shared_ptr<budget_state> budget;
  std::shared_ptr<budget_state> reservation; ///< What it is for, if not for blocks.
  queue_length* counted_in = nullptr;
  std::string obstacle; ///< Why the device could not serve it at its last try, if that is known.

  std::shared_ptr<future_core> answer;
  callable<std::span<block* const>> grant; ///< Completes `answer` with what was asked for.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

} // namespace troupe::detail
