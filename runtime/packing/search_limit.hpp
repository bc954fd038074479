#pragma once

#include "troupe/packing.hpp"

#include <chrono>
#include <cstddef>
#include <random>

namespace troupe::detail::packing {

/// Tells the searches when to give up. They count their steps and never read the clock, so the
/// machine's speed only decides where a fixed sequence of layouts is cut off.
class search_limit {
public:
  explicit search_limit(const packing_options& options) : options_(options) {}

  /// Counts steps of about a nanosecond each, and returns whether the search may go on.
  bool spend(std::size_t steps) {
    constexpr std::size_t steps_between_looks = 200'000;
    steps_ += steps;
    if (steps_ >= next_look_ && !over_) {
      next_look_ = steps_ + steps_between_looks;
      over_ = std::chrono::steady_clock::now() - start_ >= options_.time_limit ||
              (options_.stop != nullptr && options_.stop->stop_requested());
    }
    return !over_;
  }

  [[nodiscard]] std::size_t steps() const noexcept { return steps_; }
  [[nodiscard]] bool over() const noexcept { return over_; }

  /// About how many steps the time limit allows in all.
  [[nodiscard]] double allowance() const noexcept {
    return static_cast<double>(options_.time_limit.count());
  }

private:
  packing_options options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::size_t steps_ = 0;
  std::size_t next_look_ = 0;
  bool over_ = false;
};

/// Random numbers that are the same in every run.
class random_source {
public:
  /// @pre `bound > 0`
  std::size_t below(std::size_t bound) { return engine_() % bound; }

  /// Above 0, and at most 1.
  double fraction() { return static_cast<double>((engine_() >> 11) + 1) * 0x1p-53; }

private:
  std::mt19937_64 engine_;
};

} // namespace troupe::detail::packing
