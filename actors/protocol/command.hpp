#pragma once

#include "actors/host/actor_host.hpp"
#include "actors/order/command_id.hpp"
#include "actors/order/input_list.hpp"
#include "actors/order/outcome.hpp"
#include "actors/shared/budget_state.hpp"
#include "devices/driver.hpp"
#include "troupe/buffer.hpp"
#include "troupe/detail/task_body.hpp"
#include "troupe/task.hpp"

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

namespace troupe::detail {

/// A task's own copy of its options.
struct task_terms {
  /// `cancelled` or `timed_out`, if the task should not go on.
  [[nodiscard]] std::optional<errc> reason_to_stop() const noexcept {
    if (stop.stop_requested())
      return errc::cancelled;
    if (deadline != decltype(deadline)::max() && deadline <= std::chrono::steady_clock::now())
      return errc::timed_out;
    return std::nullopt;
  }

  std::stop_token stop;
  std::chrono::steady_clock::time_point deadline;
  std::shared_ptr<budget_state> budget;          ///< As a handle, so that a reservation stays open.
  std::shared_ptr<detail::task_credit> credit{}; ///< From the first allocation of a task on a GPU.
};

/// One piece of work for a stream. It goes from the caller to the stream's actor, and from there to
/// the watcher, which destroys it when the device has finished.
struct command {
  std::shared_ptr<outcome> result;
  std::vector<command_id> waits; ///< At most one for each other timeline.
  input_list inputs;
  task_body body;                         ///< Empty for a bare wait or a fence.
  std::vector<task_body> inline_bodies{}; ///< What callers ran in its turn, kept as long as `body`.
  std::unique_ptr<task_terms> terms{};    ///< Null if it was given no options.
};

struct resource {
  resource_kind kind;
  std::unique_ptr<void, void (*)(void*)> object;
  std::vector<const std::type_info*> built_on{}; ///< The resources that making it asked for.
};

/// What a stream lends to its tasks. Destroying a library's handle may wait for the whole device,
/// so it ends with the reaper.
struct stream_resources {
  [[nodiscard]] void* find(const std::type_info& type) const noexcept {
    for (const resource& each : objects)
      if (*each.kind.type == type)
        return each.object.get();
    return nullptr;
  }

  /// Takes the resources apart last first, since each may rely on those that were made before it.
  void destroy() noexcept {
    while (!objects.empty())
      objects.pop_back();
    workspace = {};
  }

  std::vector<resource> objects;
  buffer workspace;
  std::vector<std::weak_ptr<task_credit>> credits; ///< Of its unfinished tasks.
};

class open_capture;

/// What is behind a `task` while its body runs.
struct task_state {
  /// Runs `hosts_check`, and keeps what it throws unless the task has thrown already.
  void check_hosts_launches(std::exception_ptr& thrown) noexcept {
    try {
      if (hosts_check != nullptr)
        std::exchange(hosts_check, nullptr)();
    } catch (...) {
      thrown = thrown ? thrown : std::current_exception();
    }
  }

  stream_state& stream;
  stream_resources& resources;
  command& work;
  open_capture* capture = nullptr; ///< Set while what the task launches goes into a graph.
  std::vector<buffer> temporaries{};
  std::vector<buffer> outgrown_workspaces{};
  std::vector<const std::type_info*>* asked_for = nullptr; ///< Set while a resource is being made.
  void (*hosts_check)() = nullptr;
};

/// The task whose body this thread is in, if any.
inline thread_local task_state* running_task = nullptr;

/// The same, but only if it is one of `stream`'s.
inline task_state* task_on(const stream_state& stream) noexcept {
  return running_task != nullptr && &running_task->stream == &stream ? running_task : nullptr;
}

/// Whether queued work may be waiting for this thread, which then must not wait for any.
inline bool must_not_wait() noexcept {
  return running_task != nullptr || on_actor_thread();
}

} // namespace troupe::detail
