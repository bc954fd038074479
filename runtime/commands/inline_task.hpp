#pragma once

#include "actors/shared/runtime_state.hpp"
#include "runtime/commands/submission.hpp"
#include "runtime/core/device_guard.hpp"

#include <exception>
#include <optional>
#include <span>

namespace troupe::detail {

/// A command whose body is the caller's own code, and which the caller issues. If the stream is
/// idle, it has its turn at once. Otherwise the command queues like any other, and the stream's
/// actor hands it back when its turn has come. Meanwhile the device is current here.
class inline_task {
public:
  /// Blocks until the command's turn has come. Throws if it is refused or skipped.
  inline_task(stream_state& stream, std::span<const access> accesses, command_options options = {});
  inline_task(const inline_task&) = delete;
  inline_task& operator=(const inline_task&) = delete;
  ~inline_task();

  [[nodiscard]] task_state& state() noexcept { return *state_; }
  [[nodiscard]] mark position() const noexcept;

  /// Runs `body` as the task. What it throws, or the driver refuses, also fails the command.
  void run(task_body body);

private:
  bool wait_for_turn() noexcept;
  void lose_device() noexcept;

  device_guard here_;
  stream_state& stream_;
  command_ptr work_;
  std::optional<task_state> state_;
  std::exception_ptr thrown_;
  bool runs_hosts_code_;
};

} // namespace troupe::detail
