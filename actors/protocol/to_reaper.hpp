#pragma once

// What the reaper is told. A job is a call that may wait for the whole device.

#include "actors/mail/promise.hpp"
#include "devices/driver.hpp"

#include <cstddef>
#include <variant>

namespace troupe::detail {

/// A job of troupe's own, and a message that someone is waiting for, however it ends.
struct reap {
  job call;
  job report;
};

/// Answered when no job is running. No other starts until each such request has its
/// `capture_ended`.
struct capture_begins {
  promise<void> answer;
};

struct capture_ended {};

/// From now on the reaper destroys it: at `drop_graph`, or else when the runtime shuts down.
struct keep_graph {
  native_graph graph;
};

struct drop_graph {
  native_graph graph;
};

/// A segment of a separate kind of fast memory. There is little of it, so the request queues behind
/// the frees. The reaper frees it at `free_fast_memory`, or else when the runtime shuts down.
struct take_fast_memory {
  std::size_t bytes;
  promise<void*> answer;
};

struct free_fast_memory {
  void* address;
};

using reaper_message = std::variant<job, reap, capture_begins, capture_ended, keep_graph,
                                    drop_graph, take_fast_memory, free_fast_memory>;

} // namespace troupe::detail
