#pragma once

#include "troupe/detail/callable.hpp"
#include "troupe/error.hpp"

#include <atomic>
#include <memory>
#include <optional>

namespace troupe::detail {

class callbacks;

/// The part of a future's shared state that does not depend on the value's type.
class TROUPE_API future_core {
public:
  /// Sets where the continuation runs; without this it runs on the thread that completes.
  void continue_on(std::shared_ptr<callbacks> runner) noexcept { runner_ = std::move(runner); }

  /// Each completes the future and returns true, unless it was completed before.
  bool succeed() noexcept;
  bool fail(const error& why) noexcept;

  [[nodiscard]] bool ready() const noexcept;
  [[nodiscard]] const error* failure() const noexcept;

  /// Blocks until ready. Throws `would_block` rather than block one of the runtime's threads.
  void wait() const;

  /// Blocks on any thread. For answers that do not depend on queued work.
  void await_answer() const noexcept;

  void then(job continuation) noexcept;

private:
  bool complete(const error* why) noexcept;
  void run_continuation() noexcept;

  std::atomic<unsigned> flags_{0};
  std::optional<error> failure_;
  job continuation_;
  std::shared_ptr<callbacks> runner_;
};

template <class T>
struct future_state : future_core {
  std::optional<T> value; ///< The producer's until it calls `succeed`.
};

template <>
struct future_state<void> : future_core {};

} // namespace troupe::detail
