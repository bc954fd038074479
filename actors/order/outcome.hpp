#pragma once

#include "actors/order/command_id.hpp"
#include "troupe/error.hpp"

#include <atomic>

namespace troupe::detail {

/// Keeps the first error that it is given. Thread-safe.
class first_error {
public:
  first_error() = default;
  first_error(const first_error&) = delete;
  first_error& operator=(const first_error&) = delete;
  ~first_error() { delete get(); }

  [[nodiscard]] const error* get() const noexcept { return error_.load(std::memory_order_acquire); }

  /// Returns whether `why` was the first.
  bool set(const error& why) {
    const error* none = nullptr;
    const auto* copy = new error{why};
    const bool first = error_.compare_exchange_strong(none, copy);
    if (!first)
      delete copy;
    return first;
  }

private:
  std::atomic<const error*> error_{nullptr};
};

/// What became of a command. Shared by its marks and by the buffers that it wrote. A task's failure
/// is here by the time it is issued, and a device's by the time it has finished.
struct outcome {
  command_id command;
  first_error failure;
};

} // namespace troupe::detail
