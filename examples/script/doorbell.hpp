#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace script {

/// Wakes the script's thread when one of troupe's futures has become ready.
class doorbell {
public:
  static doorbell& instance() {
    static doorbell only;
    return only;
  }

  void ring() {
    const std::scoped_lock held{guard_};
    rung_ = true;
    changed_.notify_one();
  }

  /// Returns whether it has rung since the last call.
  bool wait_until(std::chrono::steady_clock::time_point end) {
    std::unique_lock held{guard_};
    return changed_.wait_until(held, end, [this] { return std::exchange(rung_, false); });
  }

private:
  std::mutex guard_;
  std::condition_variable changed_;
  bool rung_ = false;
};

} // namespace script
