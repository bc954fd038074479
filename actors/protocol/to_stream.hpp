#pragma once

// What a stream actor and a watcher are told. The work itself is in their lists.

#include "actors/protocol/command.hpp"

#include <variant>

namespace troupe::detail {

/// The stream's inbox is no longer empty.
struct commands_queued {};

/// What the head of the queue was parked on may have happened.
struct dependency_ready {};

using stream_message = std::variant<commands_queued, dependency_ready>;

/// The device's pool has work for a watcher.
struct chores_posted {};

using watcher_message = chores_posted;

} // namespace troupe::detail
