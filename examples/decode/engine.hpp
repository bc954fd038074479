#pragma once

#include "examples/decode/forward.hpp"

#include <asio/awaitable.hpp>
#include <asio/steady_timer.hpp>

#include <deque>
#include <exception>

namespace decode {

inline void rethrow(const std::exception_ptr& failure) {
  if (failure)
    std::rethrow_exception(failure);
}

/// Batches one model's requests continuously: each step takes those that are ready when it begins.
/// For the event loop's thread.
class engine {
public:
  engine(const troupe::device& device, const model& gpt) : pass(device, gpt) {}

  /// Joins a step, and completes with the token that follows `part`. Throws if that step fails.
  /// @pre `part` has from 1 to `batch_tokens` tokens.
  asio::awaitable<token> next_token(chunk part);

  forward_pass pass;
  std::size_t steps = 0;
  std::size_t chunks = 0;

private:
  struct waiter {
    chunk part;
    asio::steady_timer wake; // It never expires, and is cancelled when the step has ended.
    token next = 0;
    std::exception_ptr failure{};
  };

  asio::awaitable<void> run_steps();

  std::deque<waiter*> waiting_;
  bool running_ = false;
};

} // namespace decode
