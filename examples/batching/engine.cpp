#include "examples/batching/engine.hpp"

#include <troupe/asio.hpp>

#include <asio/co_spawn.hpp>
#include <asio/post.hpp>
#include <asio/redirect_error.hpp>

#include <thread>

namespace batching {
namespace {

void step(troupe::task&) {
  std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

void rethrow(const std::exception_ptr& failure) {
  if (failure)
    std::rethrow_exception(failure);
}

} // namespace

asio::awaitable<void> engine::next_token(std::vector<troupe::buffer>& cache) {
  const std::size_t own_step = started_ + 1;
  batch_.push_back(troupe::write(cache.back()));
  if (!std::exchange(running_, true)) {
    step_ended_.expires_at(asio::steady_timer::time_point::max());
    asio::co_spawn(step_ended_.get_executor(), run_steps(), rethrow);
  }
  std::error_code woken;
  while (steps_ < own_step)
    co_await step_ended_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
}

asio::awaitable<void> engine::run_steps() {
  while (!batch_.empty()) {
    ++started_;
    tokens_ += batch_.size();
    const troupe::mark done = stream.submit(step, std::exchange(batch_, {}));
    co_await troupe::async(done.sync(), asio::use_awaitable);
    ++steps_;
    step_ended_.cancel();
    co_await asio::post(step_ended_.get_executor(), asio::use_awaitable); // They join again first.
  }
  running_ = false;
}

} // namespace batching
