#pragma once

#include "actors/protocol/command.hpp"
#include "actors/shared/watcher_pool.hpp"
#include "actors/sync/inbox.hpp"

#include <atomic>
#include <cstdint>
#include <string>

namespace troupe::detail {

/// A stream's commands from issued to finished. One watcher at a time sleeps on their events, in
/// order, and publishes each. Unlike a host function, a wait on an event also ends when the device
/// faults.
///
/// Whoever finishes a command raises `seen_off_` once its subscribers have been told, and then
/// reads `last_`. `then_close` does the reverse. The one that takes `last_` back closes the stream.
class watch_list final : public chore {
public:
  explicit watch_list(stream_state& stream) noexcept : stream_(stream) {}

  /// For the holder of the stream's turn. Returns true if no watcher has the list, and the caller
  /// must then post or run it.
  [[nodiscard]] bool add(command_ptr issued) noexcept { return issued_.push(*issued.release()); }

  void run(lazy_activation& thread) noexcept override;

  /// Destroys a command that the device is done with, and then publishes that.
  void finish(command_ptr done) noexcept;

  /// Has the reaper close the stream once command `last` has finished.
  void then_close(std::uint64_t last) noexcept;

private:
  static constexpr std::uint64_t not_closing = UINT64_MAX;

  void outwait(command& head) noexcept;
  status wait_after_capture();
  void close_if_last(std::uint64_t number) noexcept;

  stream_state& stream_;
  inbox<command> issued_;
  alignas(64) command* oldest_ = nullptr; // The watcher's.
  std::atomic<std::uint64_t> seen_off_{0};
  std::atomic<std::uint64_t> last_{not_closing};
};

/// Fails a command if one that wrote its input has failed, and returns whether one has.
bool fail_with_inputs(const command& reader);

} // namespace troupe::detail
