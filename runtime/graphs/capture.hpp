#pragma once

#include "runtime/graphs/graph_state.hpp"

#include <optional>
#include <span>
#include <unordered_map>

namespace troupe::detail {

/// A task's capture, for as long as it lasts. It belongs to the thread that runs the task.
class open_capture {
public:
  /// Blocks until the stream is idle and no call that waits for the device is under way.
  open_capture(task_state& task, graph_state& graph);
  open_capture(const open_capture&) = delete;
  open_capture& operator=(const open_capture&) = delete;

  /// Gives the graph what was allocated and is still live, and what was dropped too soon.
  ~open_capture();

  /// Captures the work of `body` into the graph's pieces.
  void capture(task_body& body);

  /// Calls `fn` with nothing captured and nothing taken from the pool.
  void suspend_for(job fn);

  void declare(std::span<const access> accesses);

  [[nodiscard]] graph_pool_state& pool() const noexcept { return *graph_.pool; }
  [[nodiscard]] shared_heap& heap() const noexcept { return pool().heap(); }

  /// Each notes a buffer of the pool that this thread has allocated, or is dropping.
  void allocated(block& born);
  void dropping(block& doomed) noexcept;

  buffer workspace;

private:
  void begin_piece();
  void end_piece();

  task_state& task_;
  graph_state& graph_;
  device_state& device_;
  bool capturing_ = false; // By troupe's own call, unless that is known to have ended.
  std::optional<error> failure_;
  std::unordered_map<block*, buffer> born_;
};

/// The capture that this thread is in, if it is one of `stream`'s.
inline open_capture* capture_on(const stream_state& stream) noexcept {
  const task_state* task = task_on(stream);
  return task != nullptr ? task->capture : nullptr;
}

/// The capture that this thread is in, if it has drawn in `stream` from another.
open_capture* capture_joined_by(const stream_state& stream);

/// Whether the host is capturing on the stream with no `capture_scope`. It asks the driver, unless
/// only troupe can have launched there.
bool captures_unannounced(stream_state& stream);

/// Throws `not_supported` if a graph would use what is now allocated on the stream, and not keep
/// it.
void refuse_allocation_outside_pool(stream_state& stream);

} // namespace troupe::detail
