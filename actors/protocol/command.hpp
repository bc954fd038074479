#pragma once

#include "actors/order/command_id.hpp"
#include "actors/order/outcome.hpp"
#include "actors/protocol/page_demand.hpp"
#include "devices/capabilities.hpp"
#include "troupe/detail/task_body.hpp"

#include <array>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

namespace troupe::detail {

class task_credit;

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
/// a watcher, which destroys it when the device has finished.
struct command {
  std::shared_ptr<outcome> result;
  command* next = nullptr;       ///< In the list that it is on.
  std::vector<command_id> waits; ///< At most one for each other timeline.
  input_list inputs;
  std::shared_ptr<page_demand> pages;   ///< Null unless it has declared a region's memory.
  task_body body;                       ///< Empty for a bare wait or a fence.
  std::vector<task_body> inline_bodies; ///< What callers ran in its turn, kept as long as `body`.
  std::unique_ptr<task_terms> terms;    ///< Null if it was given no options.
  std::string name;

  job lend;                     ///< If set, it hands the command back to a caller, in its turn.
  bool is_launched = false;     ///< A caller has done all but record its event.
  native_event event = nullptr; ///< Null if there is nothing to wait for.
};

/// A command lies in the same allocation as its outcome, which may outlive it.
struct command_deleter {
  void operator()(command* done) const noexcept {
    const std::shared_ptr<outcome> storage = std::move(done->result);
    std::destroy_at(done);
  }
};

using command_ptr = std::unique_ptr<command, command_deleter>;

inline command_ptr make_command() {
  struct storage : outcome {
    storage() noexcept {} // NOLINT(modernize-use-equals-default): it leaves `room` alone.
    alignas(detail::command) std::array<std::byte, sizeof(detail::command)> room;
  };
  auto made = std::make_shared<storage>();
  command_ptr work{new (made->room.data()) command};
  work->result = std::move(made);
  return work;
}

} // namespace troupe::detail
