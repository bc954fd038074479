#pragma once

// A task whose work is done by the thread that submitted it.
//
// The library's `run` and `record` queue a command and wait in one call, which can neither keep the
// GIL nor answer Ctrl-C. So this submits an ordinary task, with the GIL, and then waits as for any
// future. The task's thread stands by until the caller has finished, and meanwhile makes the calls
// that only that thread may make.

#include "python/host/gil.hpp"
#include "troupe/stream.hpp"

#include <exception>
#include <functional>
#include <memory>
#include <span>

namespace troupe::python {

/// Only the thread that made it may use it, with the GIL.
class turn {
public:
  /// What the task does if the caller is interrupted before it begins.
  enum class if_abandoned { fail, succeed };

  /// Returns once the task has begun. Throws as `event::wait` does, or why the task was skipped.
  turn(const stream& on, std::span<const access> accesses, task_options options, if_abandoned then);
  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;
  ~turn() { end(); }

  /// Has the task's thread call `fn`, which must not need the GIL or wait for queued work.
  void call(const std::function<void(task&)>& fn) const;

  /// Lets the task return, or throw `failure`, which then counts as reported.
  void end(std::exception_ptr failure = nullptr) noexcept;

  /// Waits until the device has finished the task. @pre It has been ended.
  void outwait() const;

  [[nodiscard]] const mark& position() const noexcept { return position_; }

private:
  struct shared;

  std::shared_ptr<shared> shared_;
  std::optional<std::stop_callback<std::function<void()>>> forwarded_stop_;
  mark position_;
  bool has_ended_ = false;
};

/// Calls `fn`, which records an access to `target` on the stream, once that needs no wait.
void when_recordable(const stream& on, const buffer& target, const access& declared,
                     const std::function<void()>& fn);

} // namespace troupe::python
