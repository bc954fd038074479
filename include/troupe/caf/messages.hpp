#pragma once

/// @file
/// What a `device_actor` is asked, and answers. This header needs no CAF.

#include "troupe/saturating_time.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace troupe {

/// The most bytes that one message may upload, download or give to a task.
inline constexpr std::size_t max_piece_bytes = std::size_t{1} << 20;

/// Names a buffer, but only to the device actor that gave it, and only from the client that asked.
struct buffer_id {
  std::uint64_t value = 0;

  friend bool operator==(buffer_id, buffer_id) = default;
};

/// A snapshot of a device, for choosing where to send work.
struct device_report {
  std::string device; ///< As in "cuda:0".
  std::vector<std::string> tasks;
  std::uint64_t limit_bytes = 0;
  std::uint64_t client_limit_bytes = 0;
  std::uint64_t live_bytes = 0;
  std::uint64_t free_bytes = 0; ///< What the limit leaves for new buffers.
  std::uint64_t waiters = 0;
  std::uint64_t streams = 0;
  std::uint64_t unfinished_tasks = 0; ///< Requests to run one that have not been answered.
  std::uint64_t clients = 0;
  std::uint64_t guaranteed_bytes = 0; ///< The shares of all the device's budgets, used or not.
};

/// As `memory_pressure`, without naming another client's budget.
struct pressure_report {
  std::uint64_t bytes_short = 0;
  bool over_budget = false;
  bool is_own = false; ///< Whether the request that is short is the asking client's.
};

namespace msg {

/// Waits as `stream::async_allocate` does, for all of the buffers or none. They start as zeros, and
/// belong to the sender. The answer is a `std::vector<buffer_id>`. After a wait, name one of them
/// in a request within `device_actor_options::claim_time`, or they give up their memory until then.
struct allocate {
  std::vector<std::uint64_t> sizes{};
  saturating_duration timeout = std::chrono::nanoseconds::max();
  std::int32_t priority = 0;
};

/// Answered when the bytes are in the buffer.
struct upload {
  buffer_id to{};
  std::uint64_t offset = 0;
  std::string bytes{};
};

/// Answered when the device has finished the task that has this name.
struct run {
  std::string task{};
  std::vector<buffer_id> buffers{};
  std::string argument{};
};

/// The answer is the bytes, in a `std::string`.
struct download {
  buffer_id from{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// Drops all of the buffers, or none if one is unknown. Work that was asked for earlier still runs.
struct release {
  std::vector<buffer_id> buffers{};
};

/// Waits as `budget::reserve` does. From its answer on, the sender's allocations and tasks are
/// charged to the reservation. A client has one at a time, until it resizes that to zero, or ends.
struct reserve {
  std::uint64_t bytes = 0;
  saturating_duration timeout = std::chrono::nanoseconds::max();
  std::int32_t priority = 0;
};

/// Waits as `budget::resize` does, and so may fail with `preempted`. Zero ends the reservation, or
/// withdraws the `reserve`, and is never refused. The client's buffers stay.
struct resize {
  std::uint64_t bytes = 0;
  saturating_duration timeout = std::chrono::nanoseconds::max();
  std::int32_t priority = 0;
};

/// Answered when `device::pressure` completes, with a `pressure_report`.
struct pressure {};

/// The answer is a `device_report`. Asking does not make the sender a client.
struct report {};

/// For a `node_actor`, whose answer is a `std::vector<device_actor>`.
struct devices {};

} // namespace msg
} // namespace troupe
