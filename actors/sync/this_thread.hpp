#pragma once

#include "troupe/error.hpp"
#include "troupe/fwd.hpp"

#include <unistd.h>

#include <atomic>

namespace troupe::detail {

/// Remembers which process made something. A child of `fork` has the memory but not the threads.
class fork_epoch {
public:
  /// For the child's handler, which runs while the child has one thread.
  static void note_fork() noexcept { ++fork_count; }

  /// In a process that never forked, this costs one load and does not read the object.
  [[nodiscard]] bool inherited() const noexcept {
    const unsigned now = fork_count.load(std::memory_order_relaxed);
    return now != 0 && now != depth_;
  }

private:
  static inline std::atomic<unsigned> fork_count{0}; // Since the first runtime started.

  unsigned depth_ = fork_count;
};

/// What this thread does for a runtime, if anything.
enum class thread_role { caller, actor, release_actor };

inline thread_local thread_role this_thread_role = thread_role::caller;

inline bool on_actor_thread() noexcept {
  return this_thread_role != thread_role::caller;
}

/// The task whose body this thread is in, if any.
inline thread_local task_state* running_task = nullptr;

/// Whether queued work may be waiting for this thread, which then must not wait for any.
inline bool must_not_wait() noexcept {
  return running_task != nullptr || on_actor_thread();
}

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
