#pragma once

#include <atomic>

namespace troupe::detail {

/// A number that threads publish for others to read. It orders nothing else, so a reader may
/// conclude only that it had this value at some moment.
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
