#pragma once

#include "troupe/error.hpp"

#include <unistd.h>

#include <atomic>

namespace troupe::detail {

/// How many forks lie between this process and the one that first started a runtime.
inline std::atomic<unsigned> fork_depth{0};

/// Remembers which process made something. A child of `fork` has the memory but not the threads.
class fork_epoch {
public:
  [[nodiscard]] bool inherited() const noexcept {
    return depth_ != fork_depth.load(std::memory_order_relaxed);
  }

private:
  unsigned depth_ = fork_depth;
};

/// As the system's tools show it.
using thread_id = pid_t;

inline thread_id this_thread_id() noexcept {
  thread_local const thread_id own = gettid();
  return own;
}

inline error inherited_error() {
  return {errc::shut_down, "the runtime was started before a fork, and its threads are in the "
                           "parent; start another in this process"};
}

} // namespace troupe::detail
