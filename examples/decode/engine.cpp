#include "examples/decode/engine.hpp"

#include <troupe/asio.hpp>

#include <asio/co_spawn.hpp>
#include <asio/post.hpp>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>

namespace decode {

asio::awaitable<token> engine::next_token(chunk part) {
  const auto loop = co_await asio::this_coro::executor;
  waiter self{part, {loop, asio::steady_timer::time_point::max()}};
  waiting_.push_back(&self);
  if (!std::exchange(running_, true))
    asio::co_spawn(loop, run_steps(), rethrow);
  std::error_code woken;
  co_await self.wake.async_wait(asio::redirect_error(asio::use_awaitable, woken));
  rethrow(self.failure);
  co_return self.next;
}

asio::awaitable<void> engine::run_steps() {
  const auto loop = co_await asio::this_coro::executor;
  while (!waiting_.empty()) {
    std::vector<waiter*> members;
    std::vector<chunk> batch;
    std::size_t room = batch_tokens;
    for (; !waiting_.empty() && waiting_[0]->part.tokens.size() <= room; waiting_.pop_front()) {
      members.push_back(waiting_[0]);
      room -= batch.emplace_back(waiting_[0]->part).tokens.size();
    }
    ++steps;
    chunks += batch.size();

    try {
      const auto best = co_await troupe::async(pass.submit(batch));
      for (std::size_t at = 0; at < members.size(); ++at)
        members[at]->next = best[at].id;
    } catch (const troupe::error&) {
      for (waiter* each : members)
        each->failure = std::current_exception();
    }
    for (waiter* each : members)
      each->wake.cancel();
    co_await asio::post(loop, asio::use_awaitable); // They join again first.
  }
  running_ = false;
}

} // namespace decode
