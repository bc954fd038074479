#pragma once

#include "python/host/turn.hpp"
#include "troupe/budget.hpp"
#include "troupe/stream.hpp"

#include <functional>
#include <memory>
#include <thread>

namespace troupe::python {

/// One call of a task's function. Its `Task` and its views may outlast it, and are then refused.
class task_context {
public:
  /// On the stream's thread.
  explicit task_context(task& running) : running_(&running) {}

  /// On the thread that called `run`.
  task_context(const turn& own, budget charged, device on)
      : turn_(&own), charged_(std::move(charged)), device_(std::move(on)) {}

  /// Throws `invalid_argument` once the function has returned, and on any other thread.
  void check() const;

  /// Calls `fn` on the stream's thread, with the GIL released. Throws as `check` does.
  void call(const std::function<void(task&)>& fn) const;

  /// The budget that the library cannot charge by itself, since it is not on the task's thread.
  [[nodiscard]] budget budget_on(const device& asked) const {
    return asked == device_ ? charged_ : budget{};
  }

  void end() noexcept;

private:
  task* running_ = nullptr;
  const turn* turn_ = nullptr;
  std::thread::id thread_ = std::this_thread::get_id();
  budget charged_;
  device device_;
};

/// `given`, or else the budget of the `run` that this thread is in, or else an empty handle.
[[nodiscard]] budget budget_to_charge(const budget* given, const stream& on);

} // namespace troupe::python
