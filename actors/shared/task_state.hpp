#pragma once

#include "actors/protocol/command.hpp"
#include "actors/sync/this_thread.hpp"
#include "troupe/buffer.hpp"
#include "troupe/task.hpp"

#include <exception>
#include <memory>
#include <vector>

namespace troupe::detail {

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
  bool saw_stop = false; ///< `stop_requested` has told it to give up.
};

/// The task whose body this thread is in, if it is one of `stream`'s.
inline task_state* task_on(const stream_state& stream) noexcept {
  return running_task != nullptr && &running_task->stream == &stream ? running_task : nullptr;
}

} // namespace troupe::detail
