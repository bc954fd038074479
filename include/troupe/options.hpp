#pragma once

#include "troupe/fwd.hpp"
#include "troupe/saturating_time.hpp"

#include <chrono>
#include <stop_token>
#include <string_view>

// What these point to is borrowed for the call alone, which takes its own copy. They own nothing
// because GCC 12 destroys an aggregate twice when it is written inside a co_await expression.

namespace troupe {

/// Options for a request that may have to wait for memory.
struct wait_options {
  /// After this long, the request fails with `timed_out`. With zero, it is tried once.
  saturating_duration timeout = std::chrono::nanoseconds::max();

  /// Higher ones are served first, and equal ones in order. `allocate` counts as zero.
  int priority = 0;

  /// The budget to charge, once it has room. In a task, the default is the task's.
  const troupe::budget* budget = nullptr;

  /// Cancels the request, as `future::cancel` does.
  const std::stop_token* stop = nullptr;
};

/// Options for a task. Its deadline and token are checked when it is about to start, and by
/// `task::stop_requested`.
struct task_options {
  /// A task that has not started by then is skipped, with `timed_out`.
  saturating_time_point deadline = std::chrono::steady_clock::time_point::max();

  /// The budget to charge for what the task allocates on its device, apart from the stream's
  /// workspace.
  const troupe::budget* budget = nullptr;

  /// If this is signalled before the task starts, it is skipped, with `cancelled`.
  const std::stop_token* stop = nullptr;

  /// What its errors and a recording's timeline call it, in up to 256 bytes.
  std::string_view name{};
};

} // namespace troupe
