#pragma once

#include "tools/serve/messages.hpp"

#include <asio/awaitable.hpp>
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>

#include <functional>
#include <memory>

namespace serve {

/// Gives each HTTP request a coroutine, and cancels that if the client hangs up. What the coroutine
/// throws becomes an error response. For a loop with one thread.
class http_server {
public:
  using handler = std::function<asio::awaitable<http_response>(const http_request&)>;

  /// Listens at once, or throws.
  http_server(asio::io_context& loop, const asio::ip::tcp::endpoint& where, handler respond);
  ~http_server();

  /// With the port that was chosen, if zero was asked for.
  [[nodiscard]] asio::ip::tcp::endpoint endpoint() const;

  /// Calls `fn` whenever the last response that was owed has been sent, and now if none is owed.
  void when_idle(std::function<void()> fn);

  /// Closes every connection that is open, and cancels its requests.
  void cut_off();

private:
  class state;
  std::unique_ptr<state> state_;
};

} // namespace serve
