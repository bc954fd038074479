#pragma once

#include "actors/sync/nofail.hpp"
#include "actors/sync/this_thread.hpp"
#include "base/log.hpp"
#include "troupe/future.hpp"

#include <exception>
#include <memory>
#include <utility>

namespace troupe::detail {

inline error shut_down_error() {
  return {errc::shut_down, "the runtime has shut down"};
}

/// Why a request is being destroyed with no answer.
inline error unanswered_error() noexcept {
  return nofail([]() -> error {
    if (on_actor_thread() && std::uncaught_exceptions() != 0)
      return {errc::device_lost, "an actor died while it was serving this request"};
    return shut_down_error();
  });
}

/// The duty to complete a future. One that is destroyed unanswered, as in a message that came after
/// its actor had stopped, fails the future.
template <class T>
class promise {
public:
  using value_type = T;

  explicit promise(std::shared_ptr<future_state<T>> state) noexcept : state_(std::move(state)) {}
  promise(promise&&) noexcept = default;

  promise& operator=(promise&& other) noexcept {
    promise old{std::move(other)};
    std::swap(state_, old.state_);
    return *this;
  }

  ~promise() {
    if (state_ && !state_->decided())
      fail(unanswered_error());
  }

  /// What it is to complete, for `progress::when`.
  [[nodiscard]] std::shared_ptr<const future_core> answered() const noexcept { return state_; }

  /// Passes the duty on to the caller.
  [[nodiscard]] std::shared_ptr<future_state<T>> take() && noexcept { return std::move(state_); }

  void succeed() noexcept requires std::is_void_v<T> { std::exchange(state_, nullptr)->succeed(); }

  template <class Value>
  void succeed(Value value) noexcept {
    std::exchange(state_, nullptr)->deliver(std::move(value));
  }

  void fail(const error& why) noexcept { std::exchange(state_, nullptr)->fail(why); }

private:
  std::shared_ptr<future_state<T>> state_;
};

/// Hands `send` a promise and blocks until it is answered; the future returned is ready. Tasks may
/// do this too, so the answer must not depend on their own streams.
template <class T, class Send>
future<T> ask(Send send) {
  if (on_actor_thread() && logger::in_hosts_sink())
    throw error{errc::would_block, "a log sink must not make a call that waits for one of troupe's "
                                   "actors, since it may be running on that actor's thread"};
  auto state = std::make_shared<future_state<T>>();
  send(promise<T>{state});
  state->await_answer();
  return future<T>{std::move(state)};
}

/// Sends `actor` a request made of `fields` and a promise, and blocks for the answer.
template <class Request, class Address, class... Fields>
auto ask_and_wait(Address& actor, Fields... fields) {
  using answer_type = decltype(Request::answer);
  return ask<typename answer_type::value_type>([&](answer_type answer) {
           actor.send(Request{fields..., std::move(answer)});
         })
      .get();
}

} // namespace troupe::detail
