#pragma once

#include "troupe/detail/callable.hpp"

#include <chrono>
#include <memory>
#include <thread>

namespace troupe::detail {

/// Runs jobs at given times, one at a time, on a thread that sleeps in between. Thread-safe.
///
/// CAF has a clock, but its thread ends the process if the host has no memory for an entry.
class timer {
public:
  /// Throws `std::system_error` if the system has no thread to give.
  timer();
  timer(const timer&) = delete;
  timer& operator=(const timer&) = delete;

  /// Drops the jobs that have not begun. A job may call this.
  ~timer();

  /// `work` must not throw.
  void run_at(std::chrono::steady_clock::time_point due, job work) noexcept;

private:
  class schedule;

  std::shared_ptr<schedule> schedule_;
  std::thread thread_;
};

} // namespace troupe::detail
