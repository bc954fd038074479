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

/// Turns accesses into waits, and makes room to note them.
command_ptr prepare_command(stream_state& stream, task_body body, std::span<const access> accesses,
                            const command_options& options);

/// Numbers a prepared command, and notes it on its buffers. Unless this throws, the command must be
/// sent or issued, since the stream would wait for it forever.
void number_command(stream_state& stream, command& work, std::span<const access> accesses,
                    const command_options& options);

/// Does both, and sends the command to the stream's actor. If it throws, no work was queued.
mark submit(stream_state& stream, task_body body, std::span<const access> accesses,
            const command_options& options = {});

} // namespace troupe::detail
