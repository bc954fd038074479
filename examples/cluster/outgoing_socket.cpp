#include "examples/cluster/outgoing_socket.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

namespace cluster {

outgoing_socket::outgoing_socket(const endpoint& to, std::chrono::milliseconds patience,
                                 const std::stop_token& stop) {
  const std::string failure = "cannot reach a node at " + to.name();
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int why =
          getaddrinfo(to.host.c_str(), std::to_string(to.port).c_str(), &wanted, &found))
    throw std::runtime_error{failure + ": " + gai_strerror(why)};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses{found, freeaddrinfo};

  const timeval limit{patience.count() / 1000, patience.count() % 1000 * 1000};
  int cause = ECANCELED;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    socket_ = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    on_stop_.emplace(stop, [this] { shutdown(socket_, SHUT_RDWR); });
    if (!stop.stop_requested()) {
      if (socket_ >= 0 && setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
          connect(socket_, each->ai_addr, each->ai_addrlen) == 0)
        return;
      cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    close();
  }
  throw std::system_error{cause, std::generic_category(), failure};
}

int outgoing_socket::duplicate() const {
  const int copy = fcntl(socket_, F_DUPFD_CLOEXEC, 0);
  if (copy < 0)
    throw std::system_error{errno, std::generic_category(), "cannot open a connection"};
  return copy;
}

void outgoing_socket::close() noexcept {
  on_stop_.reset();
  if (socket_ >= 0)
    ::close(std::exchange(socket_, -1));
}

} // namespace cluster
