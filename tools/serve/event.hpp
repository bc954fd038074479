#pragma once

#include <asio/awaitable.hpp>
#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>

#include <chrono>
#include <vector>

namespace serve {

using time_point = std::chrono::steady_clock::time_point;

/// Happens once, and wakes the coroutines that wait for it. For the event loop's thread.
class event {
public:
  event() = default;
  event(const event&) = delete;
  event& operator=(const event&) = delete;

  void set() {
    is_set_ = true;
    for (asio::steady_timer* each : waiters_)
      each->cancel();
  }

  [[nodiscard]] bool is_set() const { return is_set_; }

  /// Also ends at the deadline, or when the coroutine is cancelled.
  asio::awaitable<void> wait(time_point deadline = time_point::max()) {
    if (is_set_)
      co_return;
    const asio::any_io_executor loop = co_await asio::this_coro::executor;
    waiter own{*this, asio::steady_timer{loop, deadline}};
    waiters_.push_back(&own.timer);
    asio::error_code ignored;
    co_await own.timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
  }

private:
  struct waiter {
    ~waiter() { std::erase(awaited.waiters_, &timer); }

    event& awaited;
    asio::steady_timer timer;
  };

  bool is_set_ = false;
  std::vector<asio::steady_timer*> waiters_;
};

/// Completes a coroutine that handles its own failures. One that escapes ends the server.
inline void must_succeed(const std::exception_ptr& failure) {
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace serve
