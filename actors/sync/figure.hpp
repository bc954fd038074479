#pragma once

#include <atomic>

namespace troupe::detail {

/// A number that threads publish for others to read. A reader that sees a value also sees all that
/// its writer had written before. It may have changed by then, so code that decides by one says why
/// that is safe.
template <class Number>
class figure {
public:
  explicit figure(Number first = 0) noexcept : value_(first) {}

  [[nodiscard]] Number get() const noexcept { return value_; }
  void set(Number value) noexcept { value_.store(value, std::memory_order_release); }

  /// Each gives the new value.
  Number add(Number amount) noexcept { return value_ += amount; }
  Number subtract(Number amount) noexcept { return value_ -= amount; }

  void raise_to(Number least) noexcept {
    for (Number seen = value_; seen < least && !value_.compare_exchange_weak(seen, least);) {
    }
  }

private:
  std::atomic<Number> value_;
};

} // namespace troupe::detail
