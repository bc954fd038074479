#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace script {

/// Wakes the script's thread when one of troupe's futures has become ready.
class wakeup {
public:
  static wakeup& instance() {
    static wakeup only;
    return only;
  }

  void notify() {
    const std::scoped_lock held{guard_};
    notified_ = true;
    changed_.notify_one();
  }

  /// Returns whether it was notified since the last call.
  bool wait_until(std::chrono::steady_clock::time_point end) {
    std::unique_lock held{guard_};
    return changed_.wait_until(held, end, [this] { return std::exchange(notified_, false); });
  }

private:
  std::mutex guard_;
  std::condition_variable changed_;
  bool notified_ = false;
};

} // namespace script
