#pragma once

#include "troupe/caf.hpp"

#include <chrono>

namespace cluster {

/// The most that the middleman reads for one message. One between this and `max_piece_bytes` still
/// reaches its device, which answers with the cause.
inline constexpr std::size_t max_message_bytes = 4 * troupe::max_piece_bytes;

/// Cuts a system's connections: one that announces an oversized message, one that is silent for
/// too long, one that arrives when descriptors are short, and all of them at the end.
///
/// Left alone, CAF sets aside up to 4 GiB on the word of a header, never times out a peer that has
/// sent nothing, spins while it cannot accept, and cannot close a connection, or shut down, until a
/// frozen peer has read its mail.
class connection_guard {
public:
  connection_guard(caf::actor_system& system, std::chrono::milliseconds patience);
  connection_guard(const connection_guard&) = delete;
  connection_guard& operator=(const connection_guard&) = delete;
  ~connection_guard();

private:
  caf::actor_system& system_;
  caf::actor broker_;
};

} // namespace cluster
