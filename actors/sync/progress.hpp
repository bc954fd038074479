#pragma once

#include "troupe/detail/callable.hpp"

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

namespace troupe::detail {

/// A number that one thread raises and any thread may read or subscribe to. A subscriber needs no
/// answer from that thread, so a task that blocks cannot delay news of the commands before it.
class progress {
public:
  progress() = default;
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress() { collect(); }

  [[nodiscard]] std::uint64_t value() const noexcept { return value_.load(); }
  [[nodiscard]] bool reached(std::uint64_t number) const noexcept { return value() >= number; }

  /// Runs `reaction` once `number` is reached: now, or on the thread that advances. It must be
  /// brief and must not throw.
  void when(std::uint64_t number, job reaction);

  /// @pre One thread at a time, and `number` is not below the present value.
  void advance(std::uint64_t number);

private:
  struct subscriber;

  void collect();

  std::atomic<std::uint64_t> value_{0};
  std::atomic<subscriber*> newcomers_{nullptr};
  std::multimap<std::uint64_t, std::shared_ptr<subscriber>> waiting_; // The advancing thread's.
};

} // namespace troupe::detail
