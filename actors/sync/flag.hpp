#pragma once

#include <atomic>

namespace troupe::detail {

/// Whoever sees it set, or cleared, also sees all that the thread which did so had written before.
class flag {
public:
  [[nodiscard]] bool is_set() const noexcept { return set_; }

  /// Returns whether it was clear, which is true for only one of the threads that race to set it.
  bool set() noexcept { return !set_.exchange(true); }
  void clear() noexcept { set_.store(false, std::memory_order_release); }

private:
  std::atomic<bool> set_{false};
};

} // namespace troupe::detail
