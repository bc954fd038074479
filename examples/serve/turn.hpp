#pragma once

#include "examples/serve/refusal.hpp"
#include "examples/serve/tenants.hpp"
#include "examples/serve/workers.hpp"

#include <asio/redirect_error.hpp>
#include <asio/steady_timer.hpp>

#include <algorithm>
#include <chrono>

namespace serve {

/// A place in a tenant's line for a worker. The first in line has the worker, and the others follow
/// by deadline, so a response is written before later requests are read. For the loop's thread.
class turn {
public:
  turn(tenant& owner, const asio::any_io_executor& loop,
       std::chrono::steady_clock::time_point deadline)
      : line_(owner.turns), alarm_(loop, deadline) {
    const auto is_later = [&](const turn* other) {
      return other != line_.front() && other->alarm_.expiry() > deadline;
    };
    line_.insert(std::ranges::find_if(line_, is_later), this);
  }

  turn(const turn&) = delete;
  turn& operator=(const turn&) = delete;

  ~turn() {
    std::erase(line_, this);
    if (!line_.empty())
      line_.front()->alarm_.cancel();
  }

  /// Throws a `refusal` at the deadline, or when the coroutine is cancelled.
  asio::awaitable<void> wait() {
    asio::error_code ignored;
    if (line_.front() != this)
      co_await alarm_.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
    if (line_.front() != this)
      throw refusal{status::gateway_timeout,
                    "the deadline passed while the request was queued for a worker"};
  }

private:
  std::deque<turn*>& line_;
  asio::steady_timer alarm_;
};

/// As `offload`, but on one worker at a time for each tenant, which leaves the rest to the others.
template <class Fn>
asio::awaitable<std::invoke_result_t<Fn>>
offload_in_turn(asio::thread_pool& workers, tenant& owner,
                std::chrono::steady_clock::time_point deadline, Fn fn) {
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  turn own{owner, loop, deadline};
  co_await own.wait();
  co_return co_await offload(workers, std::move(fn));
}

} // namespace serve
