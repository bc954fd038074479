#pragma once

#include "actors/protocol/block.hpp"
#include "actors/protocol/command.hpp"
#include "actors/protocol/promise.hpp"
#include "actors/protocol/stamp.hpp"
#include "devices/driver.hpp"
#include "troupe/place.hpp"

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

// Everything that actors say to each other. The reaper and the callback actor take plain jobs.

namespace troupe::detail {

// To the device actor. The first two go by way of the release actor while blocks are pending.

struct allocate_block {
  home* heap;
  std::size_t bytes;
  block_purpose purpose;
  bool from_task;
  promise<block*> answer;
};

struct trim_heaps {
  stream_state* only; ///< Null for the whole device.
  promise<std::size_t> answer;
};

struct free_pointer {
  home* heap;
  void* pointer;
  stamp last_use;
  bool from_task; ///< `last_use` is the task that is running, and that frees it.
};

/// From a borrower that found its heap recalled.
struct heap_returned {};

/// From the reaper.
struct segments_freed {
  memory_kind kind;
  std::size_t bytes;
};

struct open_stream {
  promise<stream_state*> answer;
};

/// From the reaper: the stream is drained and its resources are gone.
struct stream_closed {
  stream_state* stream;
};

/// The first step of a shutdown.
struct close_streams {
  promise<void> answer;
};

/// The last step of a shutdown, to the release actor and then to the device actor.
struct close_memory {
  promise<void> answer;
};

using device_message =
    std::variant<allocate_block, trim_heaps, free_pointer, heap_returned, segments_freed,
                 open_stream, stream_closed, close_streams, close_memory>;

// To a stream actor and its watcher.

/// What the head of the queue was parked on has happened.
struct fence_passed {};

/// No command will come after `last`.
struct finish_stream {
  std::uint64_t last;
};

using stream_message = std::variant<command, fence_passed, finish_stream>;

struct watch_command {
  command issued;
  native_event event; ///< Null if there is nothing to wait for.
};

using watcher_message = std::variant<watch_command, job>;

// To the release actor.

/// Its list of dropped blocks is no longer empty.
struct blocks_dropped {};

struct finished_up_to {
  stamp command;
};

struct drain_blocks {
  promise<void> answer;
};

/// To itself, when everything that a drain waits for has finished.
struct end_drain {
  promise<void> answer;
};

using release_message = std::variant<blocks_dropped, finished_up_to, drain_blocks, end_drain,
                                     allocate_block, trim_heaps, close_memory>;

// To the directory.

struct open_device {
  place where;
  promise<device_state*> answer;
};

struct list_devices {
  promise<std::vector<place>> answer;
};

/// Answered with the devices that are open. No other opens afterwards.
struct close_directory {
  promise<std::vector<device_state*>> answer;
};

using directory_message = std::variant<open_device, list_devices, close_directory>;

} // namespace troupe::detail
