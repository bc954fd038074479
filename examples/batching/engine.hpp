#pragma once

#include <troupe/troupe.hpp>

#include <asio/awaitable.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>

#include <cstddef>
#include <vector>

namespace batching {

/// A request's KV cache grows by a page for each 16 tokens.
inline constexpr std::size_t page_tokens = 16;
inline constexpr std::size_t page_bytes = std::size_t{64} << 10;

constexpr std::size_t pages_for(std::size_t tokens) noexcept {
  return (tokens + page_tokens - 1) / page_tokens;
}

struct request {
  /// Stands for the model's end token. The server does not know it in advance.
  [[nodiscard]] bool is_complete() const noexcept { return tokens == final_tokens; }

  std::size_t tokens; ///< Of the prompt and the answer so far.
  std::size_t final_tokens;
  std::size_t tokens_ahead; ///< How many more it reserves for when it starts.
  std::size_t preemptions = 0;
};

/// Stands for a model. Each step takes a millisecond, and gives a token to every request that was
/// ready when it began. For the event loop's thread.
class engine {
public:
  engine(asio::io_context& loop, troupe::stream on) : stream(std::move(on)), step_ended_(loop) {}

  /// Joins the next step, and completes when that has.
  asio::awaitable<void> next_token(std::vector<troupe::buffer>& cache);

  [[nodiscard]] double mean_batch() const noexcept {
    return static_cast<double>(tokens_) / static_cast<double>(steps_);
  }

  const troupe::stream stream;

private:
  asio::awaitable<void> run_steps();

  asio::steady_timer step_ended_; // It never expires, and is cancelled to wake the requests.
  std::vector<troupe::access> batch_;
  bool running_ = false;
  std::size_t started_ = 0;
  std::size_t steps_ = 0;
  std::size_t tokens_ = 0;
};

/// Completes the request, however often it is preempted.
asio::awaitable<void> generate(engine& model, troupe::budget tenant, request& asked);

} // namespace batching
