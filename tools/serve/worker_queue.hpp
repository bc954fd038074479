#pragma once

#include "tools/serve/refusal.hpp"
#include "tools/serve/tenants.hpp"
#include "tools/serve/workers.hpp"

#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>

#include <algorithm>
#include <chrono>

namespace serve {

/// A place in a tenant's queue for a worker. The first one has the worker, and the others follow
/// by deadline, so a response is written before later requests are read. For the loop's thread.
class worker_ticket {
public:
  worker_ticket(tenant& owner, const asio::any_io_executor& loop,
                std::chrono::steady_clock::time_point deadline)
      : queue_(owner.worker_queue), timer_(loop, deadline) {
    const auto is_later = [&](const worker_ticket* other) {
      return other != queue_.front() && other->timer_.expiry() > deadline;
    };
    queue_.insert(std::ranges::find_if(queue_, is_later), this);
  }

  worker_ticket(const worker_ticket&) = delete;
  worker_ticket& operator=(const worker_ticket&) = delete;

  ~worker_ticket() {
    std::erase(queue_, this);
    if (!queue_.empty())
      queue_.front()->timer_.cancel();
  }

  /// Waits to be first. Gives false at the deadline, or when the coroutine is cancelled.
  asio::awaitable<bool> try_wait() {
    asio::error_code ignored;
    if (queue_.front() != this)
      co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
    co_return queue_.front() == this;
  }

  /// Throws a `refusal` instead.
  asio::awaitable<void> wait() {
    const bool first = co_await try_wait();
    if (!first)
      throw refusal{status::gateway_timeout,
                    "the deadline passed while the request was queued for a worker"};
  }

private:
  std::deque<worker_ticket*>& queue_;
  asio::steady_timer timer_;
};

/// As `offload`, but on one worker at a time for each tenant, which leaves the rest to the others.
template <class Fn>
asio::awaitable<std::invoke_result_t<Fn>>
offload_queued(asio::thread_pool& workers, tenant& owner,
               std::chrono::steady_clock::time_point deadline, Fn fn) {
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  worker_ticket own{owner, loop, deadline};
  co_await own.wait();
  co_return co_await offload(workers, std::move(fn));
}

} // namespace serve
