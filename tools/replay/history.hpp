#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace replay {

/// How many bytes were in each state.
struct levels {
  std::size_t live = 0;
  std::size_t reserved = 0;
  std::size_t pending = 0;

  void raise_to(const levels& other) noexcept {
    live = std::max(live, other.live);
    reserved = std::max(reserved, other.reserved);
    pending = std::max(pending, other.pending);
  }
};

/// The levels over a replay of any length. Each step keeps the highest of its run of events, so the
/// size is bounded and no peak is lost.
class history {
public:
  static constexpr std::size_t most_steps = 800;

  /// For a log of this many events.
  explicit history(std::size_t events = 0)
      : events_per_step_(std::max<std::size_t>((events + most_steps - 1) / most_steps, 1)) {}

  /// Notes the levels after the next event.
  void add(const levels& now) {
    if (events_++ % events_per_step_ == 0)
      steps_.emplace_back();
    steps_.back().raise_to(now);
  }

  [[nodiscard]] const std::vector<levels>& steps() const noexcept { return steps_; }
  [[nodiscard]] std::size_t events_per_step() const noexcept { return events_per_step_; }
  [[nodiscard]] std::size_t events() const noexcept { return events_; }

private:
  std::size_t events_per_step_;
  std::size_t events_ = 0;
  std::vector<levels> steps_;
};

} // namespace replay
