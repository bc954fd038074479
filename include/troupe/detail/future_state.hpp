#pragma once

#include "troupe/detail/callable.hpp"
#include "troupe/error.hpp"

#include <atomic>
#include <memory>
#include <optional>

namespace troupe::detail {

class callbacks;
class flag;

template <class T, class Handler>
class async_wait;

/// The part of a future's shared state that does not depend on the value's type.
class TROUPE_API future_core {
public:
  /// Sets where the continuation runs; without this it runs on the thread that completes.
  void continue_on(std::shared_ptr<callbacks> runner) noexcept { runner_ = std::move(runner); }

  /// For a request that holds a place in some queue. `leave(cancelled)` runs on the thread that
  /// completes the future, just before anyone sees that, and dropping the future now cancels it.
  void before_answering(callable<bool> leave) noexcept;

  /// Each completes the future and returns true, unless it was completed before.
  bool succeed() noexcept;
  bool fail(const error& why) noexcept;
  bool cancel() noexcept;

  /// Fails it, and keeps `read`, to be set when someone looks at the failure.
  bool fail(const error& why, std::shared_ptr<flag> read) noexcept;

  /// Says that nobody will look at the answer.
  void abandon() noexcept;

  /// Whether an answer would reach nobody: it has one, or was abandoned with no continuation.
  [[nodiscard]] bool is_unwanted() const noexcept;

  /// Whether it is ready or about to be.
  [[nodiscard]] bool decided() const noexcept;
  [[nodiscard]] bool ready() const noexcept;
  [[nodiscard]] const error* failure() const noexcept;

  /// Blocks until ready. Throws `would_block` rather than block one of the runtime's threads.
  void wait() const;

  /// Blocks on any thread. For answers that do not depend on queued work.
  void await_answer() const noexcept;

  [[nodiscard]] bool has_continuation() const noexcept;
  void then(job continuation) noexcept;

private:
  bool complete(const error* why, std::shared_ptr<flag> read = nullptr) noexcept;
  void run_continuation() noexcept;

  std::atomic<unsigned> flags_{0};
  std::optional<error> failure_;
  std::shared_ptr<flag> read_;
  job continuation_;
  callable<bool> leave_;
  std::shared_ptr<callbacks> runner_;
};

template <class T>
struct future_state : future_core {
  /// Completes it, or destroys `made` if a cancellation came first.
  void deliver(T made) noexcept {
    value.emplace(std::move(made));
    if (!succeed())
      value.reset();
  }

  std::optional<T> value; ///< The producer's until it calls `succeed`.
};

template <>
struct future_state<void> : future_core {};

} // namespace troupe::detail
