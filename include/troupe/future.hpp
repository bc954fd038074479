#pragma once

#include "troupe/detail/future_state.hpp"
#include "troupe/error.hpp"

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace troupe {

/// A result that may not be ready yet. It completes exactly once, with a value or an error.
///
/// Move-only, with one owner; only its `const` members may be called from several threads at once.
/// Dropping it never waits: a command goes on and its value is freed, and a request for memory
/// is withdrawn.
template <class T>
class future {
public:
  future() noexcept = default;

  /// For troupe's own use.
  explicit future(std::shared_ptr<detail::future_state<T>> state) noexcept
      : state_(std::move(state)) {}

  future(future&&) noexcept = default;

  future& operator=(future&& other) noexcept {
    future old{std::move(other)};
    std::swap(state_, old.state_);
    return *this;
  }

  ~future() {
    if (state_)
      state_->abandon();
  }

  /// False after `get`, `then` or a move. The other members then throw `invalid_argument`.
  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

  /// Whether it has completed. Never waits.
  [[nodiscard]] bool ready() const { return state().ready(); }

  /// The error if it has completed with one, otherwise null. The pointer lasts as long as this
  /// future is valid.
  [[nodiscard]] const troupe::error* error() const { return state().failure(); }

  /// Blocks until it is ready. Throws `would_block` rather than block a task or a continuation.
  void wait() const { state().wait(); }

  /// Blocks as `wait` does, then hands over the value or throws the error.
  T get() {
    wait();
    const auto done = std::move(state_);
    if (const troupe::error* why = done->failure())
      throw *why;
    if constexpr (!std::is_void_v<T>)
      return std::move(*done->value);
  }

  /// Hands this future, once ready, to `fn`. Continuations run one at a time on the runtime's
  /// callback thread, and what they throw is logged. With no runtime to do that, as after shutdown
  /// or for an empty mark, `fn` runs on the caller's thread.
  template <std::invocable<future> Fn>
  void then(Fn fn) {
    on_ready([fn = std::move(fn), done = state_]() mutable { fn(future{std::move(done)}); });
    state_.reset();
  }

  /// A continuation that leaves the future with its owner, who may still cancel or drop it: for
  /// waking an event loop. A future takes one continuation, and throws `invalid_argument` for more.
  template <std::invocable Fn>
  void on_ready(Fn fn) {
    if (has_continuation())
      throw troupe::error{errc::invalid_argument, "the future has a continuation already"};
    state_->then(std::move(fn));
  }

  /// Whether `on_ready` has been called.
  [[nodiscard]] bool has_continuation() const { return state().has_continuation(); }

  /// Stops waiting: completes it with `cancelled` and returns true, unless it was complete.
  /// Commands that were submitted still run, but a request for memory leaves its queue.
  bool cancel() const { return state().cancel(); }

private:
  template <class, class>
  friend class detail::async_wait;

  [[nodiscard]] detail::future_state<T>& state() const {
    if (!state_)
      throw troupe::error{errc::invalid_argument, "the future is empty or was already used"};
    return *state_;
  }

  std::shared_ptr<detail::future_state<T>> state_;
};

} // namespace troupe
