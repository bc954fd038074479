#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::model {

/// Sets what is printed if the process fails, hangs or crashes: the case, and how to repeat it.
/// @pre No case is running.
void describe_case(std::string text);

/// Keeps a line of the log, to be printed if this case fails.
void note_warning(std::string_view message);

/// Prints the case and the complaint, and ends the process, since its threads may be stuck.
[[noreturn]] void fail(const std::string& complaint);

/// Whether a line of the log says that a request waits for the program. On a slow machine any may.
inline bool is_stall_warning(std::string_view message) {
  return message.find("no queued work can end the wait") != std::string_view::npos ||
         message.find("it waits until memory is dropped") != std::string_view::npos;
}

/// Watches one case from outside. It keeps work held back for as long as anything else can move,
/// because the simulator sees a missing wait only while the earlier work is unfinished.
class supervisor {
public:
  explicit supervisor(std::uint64_t seed) : random_(seed) {}

  /// Runs `body` on another thread. Whenever all is still, it ends one hold. If there is none and
  /// all stays still, it fails with what `position` says. Timing decides only how much a case can
  /// expose, never what it should give.
  void run(const std::function<void()>& body, const std::function<std::string()>& position);

  /// Takes over the function that ends a hold.
  void add_hold(std::function<void()> release);

  /// Returns false if there was none.
  bool release_one();

  void note_progress() { progress_.fetch_add(1, std::memory_order_relaxed); }

private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<void()>> holds_;
  std::mt19937_64 random_;
  bool done_ = false;
  std::atomic<std::uint64_t> progress_ = 0;
};

} // namespace troupe::model
