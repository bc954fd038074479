#pragma once

#include <chrono>

namespace troupe {

/// Nanoseconds, made from a duration of any unit. One that they cannot hold, such as
/// `std::chrono::seconds::max()` or infinity, becomes the longest or the most negative that they
/// can. A part of a nanosecond is rounded up, and a NaN is zero.
struct saturating_duration : std::chrono::nanoseconds {
  constexpr saturating_duration() noexcept : std::chrono::nanoseconds(0) {}

  template <class Rep, class Period>
  constexpr saturating_duration(std::chrono::duration<Rep, Period> given) noexcept
      : std::chrono::nanoseconds(
            saturate(std::chrono::duration<long double, std::nano>{given}.count())) {}

private:
  static constexpr rep saturate(long double nanoseconds) noexcept {
    if (nanoseconds >= static_cast<long double>(max().count()))
      return max().count();
    if (nanoseconds > static_cast<long double>(min().count())) {
      const auto whole = static_cast<rep>(nanoseconds);
      return static_cast<long double>(whole) < nanoseconds ? whole + 1 : whole;
    }
    return nanoseconds < 0 ? min().count() : 0;
  }
};

/// A time on the steady clock, made from one of any unit in the same way.
struct saturating_time_point : std::chrono::steady_clock::time_point {
  constexpr saturating_time_point() noexcept = default;

  template <class Duration>
  constexpr saturating_time_point(
      std::chrono::time_point<std::chrono::steady_clock, Duration> given) noexcept
      : std::chrono::steady_clock::time_point(saturating_duration{given.time_since_epoch()}) {}
};

} // namespace troupe
