#pragma once

#include "python/host/turn.hpp"
#include "troupe/stream.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <thread>

namespace troupe::python {

/// One call of a task's function. Its `Task` and its views may outlast it, and are then refused.
class task_context {
public:
  /// On the stream's thread.
  explicit task_context(task& running) : running_(&running) {}

  /// On the thread that called `run`.
  explicit task_context(const turn& own) : turn_(&own) {}

  /// Throws `invalid_argument` once the function has returned, and on any other thread.
  void check() const;

  /// Calls `fn` on the stream's thread, with the GIL released. Throws as `check` does.
  void call(const std::function<void(task&)>& fn) const;

  void end() noexcept;

private:
  task* running_ = nullptr;
  const turn* turn_ = nullptr;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// The task whose function this thread is in, or null.
[[nodiscard]] const task_context* current_task() noexcept;

/// Calls `fn` with the GIL released. In a task it does so on the stream's thread, since that is how
/// the library knows whose budget to charge, and which memory it must not wait for.
template <class Fn>
auto ask_for_memory(Fn fn) {
  const task_context* const asker = current_task();
  if (asker == nullptr)
    return without_gil(std::move(fn));
  std::optional<std::invoke_result_t<Fn>> answer;
  asker->call([&](task&) { answer.emplace(fn()); });
  return std::move(*answer);
}

} // namespace troupe::python
