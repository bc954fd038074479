#pragma once

#include "actors/shared/runtime_state.hpp"
#include "runtime/commands/submission.hpp"
#include "runtime/core/device_guard.hpp"

#include <exception>
#include <memory>
#include <span>

namespace troupe::detail {

/// A command whose body is the caller's own code. The stream's actor lends out its task, and waits
/// to get it back as it would for any task that blocks. Meanwhile the device is current here.
class inline_task {
public:
  /// Blocks until the command's turn has come. Throws if it is refused or skipped.
  inline_task(stream_state& stream, std::span<const access> accesses, command_options options = {});
  inline_task(const inline_task&) = delete;
  inline_task& operator=(const inline_task&) = delete;
  ~inline_task();

  [[nodiscard]] task_state& state() const noexcept;
  [[nodiscard]] const mark& position() const noexcept { return position_; }

  /// Runs `body` as the task. What it throws, or the driver refuses, also fails the command.
  void run(task_body body);

private:
  struct loan;

  device_guard here_;
  std::shared_ptr<loan> loan_;
  mark position_;
};

} // namespace troupe::detail
