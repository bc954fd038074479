#pragma once

#include "troupe/fwd.hpp"

#include <chrono>
#include <stop_token>
#include <string_view>

// What these point to is borrowed for the call alone, which takes its own copy. They own nothing
// because GCC 12 destroys an aggregate twice when it is written inside a co_await expression.

namespace troupe {

/// For a request that may have to wait for memory.
struct wait_options {
  /// Then it fails with `timed_out`. With zero, it is tried once.
  std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max();

  /// Higher ones are served first, and equal ones in order. `allocate` counts as zero.
  int priority = 0;

  /// Charged for the memory, once it has room. In a task, the default is the task's.
  const troupe::budget* budget = nullptr;

  /// Cancels the request, as `future::cancel` does.
  const std::stop_token* stop = nullptr;
};

/// For a task. Its deadline and token are looked at when its turn comes, and by
/// `task::stop_requested`.
struct task_options {
  /// Skips it, with `timed_out`.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();

  /// Charged for what it allocates on its device, apart from the stream's workspace.
  const troupe::budget* budget = nullptr;

  /// Skips it, with `cancelled`.
  const std::stop_token* stop = nullptr;

  /// What a recording's timeline calls it, in up to 256 bytes.
  std::string_view name{};
};

} // namespace troupe
