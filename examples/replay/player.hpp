#pragma once

#include "examples/replay/progress.hpp"
#include "examples/replay/trace.hpp"
#include "examples/replay/verifier.hpp"
#include "troupe/device.hpp"

#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>

namespace replay {

/// Runs a trace's events on a device, in order, from the calling thread.
class player {
public:
  /// Borrows `log`, and opens a stream for each of its streams.
  player(const trace& log, troupe::device device, bool verify);

  /// Plays every event, frees what is left and waits for the device. Call it once.
  /// Throws `failure` when memory runs out, verification fails or the device does.
  void play(progress& meter);

  /// How many events have been played, and how long they took. Both are valid after a failure too.
  [[nodiscard]] std::size_t played() const noexcept { return played_; }
  [[nodiscard]] std::chrono::nanoseconds elapsed() const noexcept { return elapsed_; }

private:
  void perform(const event& next);
  void allocate(const event& next);
  void free(const event& next);

  const trace& log_;
  troupe::device device_;
  std::vector<troupe::stream> streams_;
  std::vector<troupe::buffer> blocks_;
  std::optional<verifier> verifier_;
  std::size_t played_ = 0;
  std::chrono::nanoseconds elapsed_{};
};

} // namespace replay
