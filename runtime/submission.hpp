#pragma once

#include "actors/protocol/state.hpp"
#include "troupe/access.hpp"
#include "troupe/mark.hpp"

#include <span>

namespace troupe::detail {

/// Turns accesses into waits, numbers the command, stamps its buffers and sends it to the stream's
/// actor. It also waits for `earlier`. If it throws, nothing has changed.
mark submit(stream_state& stream, callable<task&> body, std::span<const access> accesses,
            stamp earlier = {});

} // namespace troupe::detail
