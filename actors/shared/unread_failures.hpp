#pragma once

// Failures that the program can no longer learn of, except from a sync.

#include "actors/order/outcome.hpp"
#include "troupe/detail/future_state.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

namespace troupe::detail {

/// Sets the command's failure, unless it has one. `input` is the failed command that it came from,
/// if one. All that a failure spreads to share a report, and the last of their outcomes to go lists
/// it with their streams if nobody has read it. For the command's actor or watcher.
void fail_command(outcome& failed, const error& why, const outcome* input = nullptr);

/// Says that the program has been given the command's failure. @pre It has one.
void note_read(const outcome& failed) noexcept;

/// Fails the future if the command has failed. That counts as read once the program looks at it.
void pass_failure(const outcome& from, future_core& to) noexcept;

/// One failure, which may be listed with several streams. Whoever sets `taken` reports it.
struct unread_failure {
  unread_failure(const error& why, command_id command) noexcept : why(why), command(command) {}

  error why;
  command_id command;
  flag taken;
};

/// The unread failures that one sync has taken.
class failure_tally {
public:
  void take(const std::shared_ptr<unread_failure>& found) noexcept;

  /// The earliest, which also tells of any others.
  [[nodiscard]] std::optional<error> to_error() const;

private:
  std::shared_ptr<unread_failure> first_;
  bool several_ = false;
};

/// The failures that are listed for the next sync. Any thread puts an entry in a vacant slot, and
/// owns the one that it takes out. A sync fails for all that it finds at once, so a list that is
/// full of failures that nobody has taken needs no more.
class unread_failures {
public:
  unread_failures() = default;
  unread_failures(const unread_failures&) = delete;
  unread_failures& operator=(const unread_failures&) = delete;
  ~unread_failures();

  void add(const std::shared_ptr<unread_failure>& listed) noexcept;
  void move_to(unread_failures& other) noexcept;
  void take_all(failure_tally& found) noexcept;

private:
  using entry = std::shared_ptr<unread_failure>;

  void put(std::unique_ptr<entry> added) noexcept;

  std::array<std::atomic<entry*>, 16> slots_{};
};

} // namespace troupe::detail
