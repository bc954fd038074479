#pragma once

// TLS under CAF's middleman. CAF's own module for that checks no host name, and keeps a core busy
// for as long as a peer stalls in the handshake.

#include "examples/cluster/tls_context.hpp"

#include <caf/actor_system.hpp>
#include <caf/io/doorman.hpp>
#include <caf/io/scribe.hpp>

namespace cluster {

/// Takes over a connected socket.
caf::io::scribe_ptr make_tls_scribe(caf::actor_system& system, int socket, tls_session session);

/// Takes over a listening socket.
caf::io::doorman_ptr make_tls_doorman(caf::actor_system& system, int socket, tls_context context);

} // namespace cluster
