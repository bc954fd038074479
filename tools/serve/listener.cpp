#include "tools/serve/listener.hpp"

#include "tools/serve/limits.hpp"

#include <spdlog/fmt/fmt.h>

#include <sys/resource.h>

#include <algorithm>

namespace serve {

listener::listener(asio::io_context& loop, const asio::ip::tcp::endpoint& where, handler take) try
    : acceptor_(loop, where), pause_(loop), take_(std::move(take)) {
  accept_next();
} catch (const std::system_error& why) {
  throw std::system_error{why.code(), fmt::format("cannot listen on port {} of {}", where.port(),
                                                  where.address().to_string())};
}

void listener::accept_next() {
  acceptor_.async_accept([this](const asio::error_code& failure, asio::ip::tcp::socket accepted) {
    if (failure == asio::error::operation_aborted)
      return;
    if (failure)
      return retry_after(failure);
    failing_ = false;
    accept_next();
    take_(std::move(accepted));
  });
}

// The connection stays in the kernel's backlog, so to try again at once would spin.
void listener::retry_after(const asio::error_code& failure) {
  if (!std::exchange(failing_, true))
    fmt::print(stderr, "troupe-serve: cannot accept connections for now: {}\n", failure.message());
  pause_.expires_after(std::chrono::milliseconds{50});
  pause_.async_wait([this](const asio::error_code& cancelled) {
    if (!cancelled)
      accept_next();
  });
}

std::size_t most_connections() {
  constexpr rlim_t wanted = limits::open_connections + limits::other_descriptors;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur < wanted) {
    files.rlim_cur = std::min(wanted, files.rlim_max);
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const std::size_t allowed = std::min(wanted, files.rlim_cur);
  return allowed - std::min(limits::other_descriptors, allowed / 2);
}

} // namespace serve
