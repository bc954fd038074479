#pragma once

#include "actors/shared/task_state.hpp"
#include "actors/shared/watcher_pool.hpp"
#include "actors/sync/progress.hpp"

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <string>

namespace troupe::detail {

/// Puts a stream's commands on the device, one at a time and in the order of their numbers.
///
/// It is the **turn** of command `next()`, and whichever thread has that command may use the native
/// stream, its events and its resources. Mostly that is the stream's actor. But a caller of `run`
/// keeps its command if its turn has come already, and otherwise sends it to the actor. A fence is
/// only a number in `open_fence_`, until a watcher or a caller that needs it takes that out.
///
/// The holder ends its turn by raising `next_`, which publishes all that it wrote. Then it looks
/// for a fence, for later commands and for a close. Whoever adds one of those looks at `next_`
/// afterwards. All of it is sequentially consistent, so at least one side sees the other.
class issuer final : public chore {
public:
  /// What a command must wait for before it is issued. It has no counter if there is nothing.
  struct obstacle {
    progress* counter = nullptr;
    std::uint64_t number = 0;
  };

  explicit issuer(stream_state& stream) noexcept : stream_(stream) {}

  // For any thread.

  [[nodiscard]] std::uint64_t next() const noexcept { return next_; }
  [[nodiscard]] obstacle obstacle_to(std::uint64_t number,
                                     std::span<const command_id> waits) const noexcept;

  /// Leaves the fence that has this number for a watcher. It makes no driver call, since even
  /// recording an event can wait for the device.
  void open_fence(std::uint64_t number) noexcept;

  /// Posts the open fence to the watchers, if its turn has come.
  void offer_fence() noexcept;

  /// Issues the open fence on a caller's thread, if it can be now. @pre The device is current.
  void take_fence() noexcept;

  /// Lets go of the stream if it has closed and its last command is issued.
  void retire_if_done() noexcept;

  // For the holder of the turn, with the device current. These are a command's steps, in order.

  /// Blocks while the host is capturing unannounced, and returns whether it was.
  bool sit_out_capture();

  /// Issues the waits. Returns false if the command is skipped.
  bool begin(command& head);

  /// Fails the command of a task that threw.
  void fail(const task_state& thrower, const std::exception_ptr& thrown);

  /// Records the event, which may mean waiting for the device. Not for a caller's thread.
  void record_event(command& head);

  /// In place of the remaining steps before `pass_on`, when one has thrown and the device is lost.
  void abandon(command& head) noexcept;

  /// Ends the turn of the stream's actor.
  void pass_on(command_ptr issued) noexcept;

  /// The last two steps for a caller, which leaves them to the actor if they would have to wait.
  void give_back(command_ptr launched) noexcept;

  stream_resources resources;

private:
  void run(lazy_activation& thread) noexcept override;

  [[nodiscard]] bool is_due(std::uint64_t fence) const noexcept;
  command_ptr claim_fence(std::uint64_t number) noexcept;
  status try_record_event(command& head);
  status wait_for_work();
  bool end_turn(command_ptr issued) noexcept;
  bool end_borrowed_turn(command_ptr issued) noexcept;

  stream_state& stream_;
  alignas(64) std::atomic<std::uint64_t> next_{1};
  std::atomic<std::uint64_t> open_fence_{0};
};

/// Makes a device current for a while, on a thread that may have another. If that fails, the device
/// is lost.
class device_visit {
public:
  explicit device_visit(device_state& device) noexcept;
  device_visit(const device_visit&) = delete;
  device_visit& operator=(const device_visit&) = delete;
  ~device_visit();

private:
  device_state& device_;
  int former_ = 0;
  bool entered_ = false;
};

/// What an error calls a command: by its name and its stream's, where they have them.
std::string title_of(command_id command, const std::string& name);

/// Why a device is lost when `who` has thrown the exception that is being handled.
std::string cause_of_throw(const char* who) noexcept;

} // namespace troupe::detail
