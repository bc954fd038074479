#pragma once

#include "examples/cluster/options.hpp"

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

namespace cluster {

/// A TCP connection that is still being set up. Until this is destroyed, a request to stop cuts it.
class outgoing_socket {
public:
  /// Blocks for at most `patience` on each of the host's addresses. Throws what went wrong.
  outgoing_socket(const endpoint& to, std::chrono::milliseconds patience,
                  const std::stop_token& stop);
  outgoing_socket(const outgoing_socket&) = delete;
  outgoing_socket& operator=(const outgoing_socket&) = delete;
  ~outgoing_socket() { close(); }

  /// Another descriptor for it, which the caller owns.
  [[nodiscard]] int duplicate() const;

private:
  void close() noexcept;

  int socket_ = -1;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

} // namespace cluster
