#pragma once

#include <atomic>
#include <memory>

namespace troupe::testing {

/// Keeps threads waiting until the test opens it. Copies are the same gate.
class gate {
public:
  void open() const {
    const auto shared = open_; // A waiter that wakes may destroy this copy.
    *shared = true;
    shared->notify_all();
  }

  void wait() const { open_->wait(false); }
  [[nodiscard]] bool is_open() const { return *open_; }

private:
  std::shared_ptr<std::atomic<bool>> open_ = std::make_shared<std::atomic<bool>>(false);
};

} // namespace troupe::testing
