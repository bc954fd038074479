#pragma once

#include "troupe/caf.hpp"

namespace cluster {

/// The most that the middleman reads for one message. One between this and `max_piece_bytes` still
/// reaches its device, which answers with the cause.
inline constexpr std::size_t max_message_bytes = 4 * troupe::max_piece_bytes;

/// CAF sets aside up to 4 GiB for a message on the word of its header, and never times out a peer
/// that has sent nothing. This has it close both kinds of connection, and has no other effect.
void guard_connections(caf::actor_system& system);

} // namespace cluster
