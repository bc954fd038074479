#pragma once

// What a stream actor and its watcher are told.

#include "actors/protocol/command.hpp"
#include "devices/driver.hpp"

#include <cstdint>
#include <variant>

namespace troupe::detail {

/// What the head of the queue was parked on has happened.
struct dependency_ready {};

/// No command will come after `last`.
struct finish_stream {
  std::uint64_t last;
};

using stream_message = std::variant<command, dependency_ready, finish_stream>;

struct watch_command {
  command issued;
  native_event event; ///< Null if there is nothing to wait for.
};

using watcher_message = std::variant<watch_command, job>;

} // namespace troupe::detail
