#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/access.hpp"
#include "troupe/mark.hpp"
#include "troupe/options.hpp"

#include <span>

namespace troupe::detail {

struct command_options {
  command_id earlier{};               ///< One more command to wait for.
  graph_pool_state* writes = nullptr; ///< The pool of the graph that the command replays.
  const device_state* peer = nullptr; ///< Another device whose memory it can reach.
  bool captures = false;              ///< It comes after its accesses' work, but touches nothing.
  bool past_backlog = false; ///< It is one of the two that a `rebind` takes, which are not refused.
  bool sets_fast_memory = false; ///< It leaves the waits for aliases to the blocks that lie there.
  task_options task{};
};

/// Turns accesses into waits, numbers the command, notes it on its buffers and sends it to the
/// stream's actor. If it throws, no work was queued.
mark submit(stream_state& stream, task_body body, std::span<const access> accesses,
            command_options options = {});

} // namespace troupe::detail
