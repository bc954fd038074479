#pragma once

// What the release actor is told. It passes the device actor's messages on.

#include "actors/protocol/to_device.hpp"

#include <variant>

namespace troupe::detail {

/// Its list of dropped blocks is no longer empty.
struct blocks_dropped {};

struct finished_up_to {
  command_id command;
};

struct drain_blocks {
  promise<void> answer;
};

/// To itself, when everything that a drain waits for has finished.
struct end_drain {
  promise<void> answer;
};

using release_message =
    std::variant<blocks_dropped, finished_up_to, drain_blocks, end_drain, allocate_block,
                 wait_for_memory, catch_up, trim_heaps, close_memory>;

} // namespace troupe::detail
