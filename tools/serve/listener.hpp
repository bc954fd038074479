#pragma once

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/steady_timer.hpp>

#include <functional>

namespace serve {

/// Accepts connections for as long as it lives. RESTinio's own acceptor stops for good at its first
/// failure, such as a lack of file descriptors. For a loop with one thread.
class listener {
public:
  using handler = std::function<void(asio::ip::tcp::socket)>;

  /// Listens at once, or throws.
  listener(asio::io_context& loop, const asio::ip::tcp::endpoint& where, handler take);

  [[nodiscard]] asio::ip::tcp::endpoint endpoint() const { return acceptor_.local_endpoint(); }

private:
  void accept_next();
  void retry_after(const asio::error_code& failure);

  asio::ip::tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  handler take_;
  bool failing_ = false;
};

/// How many connections may be open, which is fewer than `limits::open_connections` if the process
/// cannot have the file descriptors for them. Raises its soft limit as far as that helps.
std::size_t most_connections();

} // namespace serve
