#pragma once

#include "tests/doubles/sim/vector_clock.hpp"

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <random>
#include <set>

namespace troupe::sim {

/// One entry in a stream. An empty one only marks its place, as an event does.
struct operation {
  std::optional<tick> after{};  ///< Holds the stream up until then.
  std::function<void()> work{}; ///< Runs with the mutex held, unless it is `on_host`.
  bool on_host = false;         ///< Gets a thread of its own, where it may block.
};

/// Runs streams behind the host's back. Its thread takes one operation at a time, from a stream
/// that the seed picks among those that are ready. Callers hold the mutex that it was given.
class scheduler {
public:
  using lock = std::unique_lock<std::mutex>;

  /// The first stream starts a thread that never stops, so neither this nor `mutex` may ever be
  /// destroyed.
  explicit scheduler(std::mutex& mutex) : mutex_(mutex) {}

  /// Waits for the host functions that have started, and then forgets every stream.
  /// @pre Nobody is in `await`.
  void restart(lock& held, std::uint64_t seed, bool serial_host_functions);

  /// Streams are numbered from zero.
  std::size_t add_stream();

  void push(std::size_t stream, operation next);

  /// When all that has been pushed to `stream` will have finished.
  [[nodiscard]] tick tail(std::size_t stream) const { return {stream, queues_[stream].pushed}; }

  [[nodiscard]] bool reached(tick moment) const;
  void await(lock& held, tick moment);

  /// Counts all of the stream's operations as finished, without running those that are left.
  void abandon(std::size_t stream);

  void set_held(std::size_t stream, bool held);
  void set_paused(bool paused);

  /// Whether this thread is running a host function.
  static bool in_host_function();

private:
  struct queue {
    std::deque<operation> waiting;
    std::uint64_t pushed = 0;
    std::uint64_t finished = 0;
    std::uint64_t wake_at = UINT64_MAX; ///< The least count that a thread sleeps for.
    bool held = false;
    std::condition_variable progress;
  };

  [[noreturn]] void run();
  [[nodiscard]] bool ready(const queue& stream) const;
  std::optional<std::size_t> pick();
  void start_head(std::size_t stream);
  void run_on_host(const std::function<void()>& work, tick finish);
  void reach(tick moment);

  std::mutex& mutex_;
  std::condition_variable changed_;
  std::deque<queue> queues_;
  std::set<std::size_t> busy_; ///< The streams with operations waiting.
  std::mt19937_64 random_;
  int host_functions_ = 0;
  bool serial_host_functions_ = false;
  bool paused_ = false;
  bool started_ = false;
};

} // namespace troupe::sim
