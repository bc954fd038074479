#pragma once

/// @file
/// How a `device_actor` is set up. This header needs no CAF.

#include "troupe/memory_size.hpp"
#include "troupe/stream.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

/// One client's request to run a named task. It is valid only during the call.
struct TROUPE_API task_call {
  /// One of the buffers that the client named. Throws `invalid_argument` if it named fewer.
  [[nodiscard]] troupe::buffer& buffer(std::size_t index) const;

  const troupe::stream& stream;

  /// For `submit`: the client's budget, and a token that is set when the client has gone.
  const task_options& options;

  std::span<troupe::buffer* const> buffers;

  /// As the client sent it. Check it, and the buffers' sizes, as you would any input.
  std::string_view argument;
};

/// Queues a task's commands, and returns the mark whose end and error are the client's answer. It
/// runs on the device actor, so it should not block. What it throws goes to the client.
using named_task = std::function<mark(const task_call&)>;

/// Options for `spawn_device`.
struct device_actor_options {
  std::map<std::string, named_task> tasks{};

  /// Each client's budget. A share is of the device's limit.
  memory_size client_limit = memory_size::percent(100);

  /// How many clients' work can run at once.
  std::size_t streams = 2;

  /// How long buffers that a client had to wait for keep their memory before it first names one of
  /// them. It may have stopped listening, which CAF does not tell the actor.
  std::chrono::nanoseconds claim_time = std::chrono::seconds{2};

  /// Each client's guaranteed share. A new client is refused with `out_of_memory` while there is no
  /// room for another.
  memory_size client_guaranteed = 0;
};

} // namespace troupe
