#pragma once

#include "tools/replay/history.hpp"
#include "tools/replay/progress.hpp"
#include "tools/replay/trace.hpp"
#include "tools/replay/verifier.hpp"
#include "troupe/device.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace replay {

/// How a log is played.
struct manner {
  bool verify = false;
  bool keep_history = false;
  std::size_t passes = 1; ///< Each begins on the heaps that the one before has left.

  /// Whether each block is back in the cache before the next event, so that no thread's timing
  /// decides where later blocks land.
  bool in_step = false;

  std::string_view activity = "replaying"; ///< What the progress line calls it. Borrowed.
};

/// Runs a trace's events on a device, in order, from the calling thread.
class player {
public:
  /// Borrows `log`, and opens a stream for each of its streams.
  player(const trace& log, troupe::device device, const manner& how);

  /// In each pass, plays every event, frees what is left and waits for the device. Call it once.
  /// Throws `failure` when memory runs out, verification fails or the device does.
  void play(progress& meter);

  /// How many events have been played, and how long they took. Both are valid after a failure too.
  [[nodiscard]] std::size_t played() const noexcept { return played_; }
  [[nodiscard]] std::chrono::nanoseconds elapsed() const noexcept { return elapsed_; }

  /// The passes that it has begun, and the driver calls of the last one that it finished.
  [[nodiscard]] std::size_t passes() const noexcept { return passes_; }
  [[nodiscard]] std::uint64_t last_pass_calls() const noexcept { return last_pass_calls_; }

  /// Empty unless it was to be kept.
  [[nodiscard]] const history& past() const noexcept { return past_; }

private:
  void play_pass(progress& meter);
  void perform(const event& next);
  void allocate(const event& next);
  void free(const event& next);
  void note_levels(const event& last);

  const trace& log_;
  troupe::device device_;
  manner how_;
  std::vector<troupe::stream> streams_;
  std::vector<troupe::buffer> blocks_;
  std::optional<verifier> verifier_;
  history past_;
  std::size_t live_bytes_ = 0;
  std::size_t peak_reserved_bytes_ = 0;
  std::size_t played_ = 0;
  std::size_t passes_ = 0;
  std::uint64_t last_pass_calls_ = 0;
  std::chrono::nanoseconds elapsed_{};
};

} // namespace replay
