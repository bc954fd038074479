#pragma once

#include <chrono>
#include <cstddef>
#include <ostream>
#include <string_view>

namespace replay {

/// One line on a terminal that is rewritten as work goes on, and erased at the end.
class progress {
public:
  using clock = std::chrono::steady_clock;

  /// Shows nothing.
  progress() noexcept = default;

  /// Borrows `terminal`. Work that ends within the first `interval` shows nothing.
  progress(std::ostream& terminal, clock::duration interval)
      : terminal_(&terminal), interval_(interval), due_(clock::now() + interval) {}

  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress();

  /// Cheap enough to call for every event. `total` is 0 if it is not known.
  void update(std::string_view activity, std::size_t done, std::size_t total) {
    if (terminal_ != nullptr && done % events_per_clock_read == 0)
      redraw_if_due(activity, done, total);
  }

private:
  static constexpr std::size_t events_per_clock_read = 256;

  void redraw_if_due(std::string_view activity, std::size_t done, std::size_t total);

  std::ostream* terminal_ = nullptr;
  clock::duration interval_{};
  clock::time_point due_;
  std::size_t shown_width_ = 0;
};

} // namespace replay
