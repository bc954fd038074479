#pragma once

// What the device actor is told.

#include "actors/heap/aliases.hpp"
#include "actors/heap/block.hpp"
#include "actors/heap/snapshot.hpp"
#include "actors/mail/promise.hpp"
#include "actors/protocol/command.hpp"
#include "actors/protocol/to_pager.hpp"
#include "actors/protocol/waiter.hpp"
#include "devices/driver.hpp"
#include "troupe/budget.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace troupe::detail {

/// Whom an allocation is charged to, if anyone.
struct charge_target {
  budget_state* budget = nullptr;
  task_credit* credit = nullptr; ///< One of that budget's, to draw on first.
};

struct allocation_options {
  block_purpose purpose = block_purpose::buffer;
  bool or_null = false;  ///< For want of memory, answer null rather than an error.
  bool admitted = false; ///< It is for work that is under way, and passes the waiters.
  shared_heap* freed_through =
      nullptr; ///< Where a pointer will be looked up, if not in its own heap.
  charge_target charged{};
  bool has_waited = false;     ///< For its task's stream to finish all earlier work.
  bool keeps_segments = false; ///< It would rather grow the heap than have the device waited for.
  std::size_t padding = 0;     ///< The part of the bytes that the caller added, and will not use.
};

// The first four go by way of the release actor.

struct allocate_block {
  shared_heap* heap;
  std::size_t bytes;
  allocation_options options;
  bool from_task;
  promise<block*> answer;
  thread_id asker = this_thread_id();
  unsigned reaper_waits = 0;
  const page_demand* pinned_by_asker = nullptr;
  std::uint64_t claimant = 0; ///< Its number, once it has had to wait for regions, and since when.
  instant waiting_since{};
};

struct wait_for_memory {
  memory_kind kind;
  std::unique_ptr<waiter> request;
};

/// From the device actor to itself, behind the waiters that are on their way.
struct catch_up {
  memory_kind kind;
  std::uint64_t number; ///< Of the waiter that must not be served before they have come.
};

struct trim_heaps {
  stream_state* only; ///< Null for the whole device.
  promise<std::size_t> answer;
};

struct free_pointer {
  shared_heap* heap;
  void* pointer;
  std::uint64_t queued = 0;   ///< The last command of the heap's stream that may yet launch on it.
  std::uint64_t launched = 0; ///< One that comes after the launches on it so far.
  graph_pool_state* captured_into = nullptr;     ///< Of the capture that frees it, if one does.
  std::shared_ptr<detail::task_credit> credit{}; ///< Of the task that frees it, if that has one.
};

/// The future of that waiter, `watch_health` or `watch_pressure` was cancelled.
struct withdraw {
  memory_kind kind;
  std::uint64_t number;
};

/// A block has come back, or a command has finished, that the next waiter may have been waiting
/// for.
struct memory_freed {
  memory_kind kind;
};

/// To itself, when the waiters must be looked at.
struct alarm {
  memory_kind kind;
  instant set_for;
};

/// To itself, to go on with the waiters once it has read the mail that came before.
struct turn_is_due {
  memory_kind kind;
};

/// Sent with a delay, by a free that owes the stream a fence.
struct fence_is_due {
  stream_state* stream;
};

struct budget_made {
  std::weak_ptr<budget_state> budget;
};

struct budget_refunded {
  const budget_state* budget; ///< Only to look up, since it may be gone.
};

/// It has closed, or it is a reservation and has shrunk.
struct budget_changed {
  std::shared_ptr<budget_state> budget;
};

struct change_budget {
  std::shared_ptr<budget_state> budget;
  std::size_t limit_bytes;
  std::optional<std::size_t> guaranteed_bytes;
  promise<void> answer;
};

/// A block that has a `grant` has been dropped.
struct grant_dropped {
  memory_kind kind;
  std::uint64_t number;
};

struct watch_pressure {
  std::uint64_t number;
  promise<memory_pressure> answer;
};

struct watch_health {
  std::uint64_t number;
  promise<error> answer;
};

struct device_faulted {};

/// Answered when the messages before it have been dealt with.
struct flush {
  promise<void> answer;
};

struct take_snapshot {
  promise<snapshot> answer;
};

/// Lets another device reach this one's memory directly, and answers whether it now can.
struct share_memory {
  int peer;
  promise<bool> answer;
};

struct wrap_range {
  extent memory;
  bool on_this_device; ///< Otherwise it is on the host, and can only lie in pinned memory.
  promise<aliases> answer;
};

/// One wrap of it has been dropped, and its work has finished.
struct unwrap_range {
  extent memory;
};

struct change_limit {
  std::size_t bytes;
  promise<void> answer;
};

/// The host is about to capture, on any of the adopted streams. Until each such request has its
/// `resume_adopted`, they issue no command after those in the answer.
/// @pre The reaper has answered a `capture_begins`, which `resume_adopted` will end.
struct pause_adopted {
  promise<std::vector<command_id>> answer;
};

struct resume_adopted {};

struct open_graph_pool {
  promise<graph_pool_state*> answer;
};

/// Its handles and graphs have gone, and their replays have finished.
struct close_graph_pool {
  graph_pool_state* pool;
};

/// From a borrower that found its heap recalled.
struct heap_returned {};

/// From the reaper.
struct segments_freed {
  memory_kind kind;
  std::size_t bytes;
};

struct open_stream {
  int priority;
  std::string name;
  promise<stream_state*> answer;
};

/// Answered with a counted stream, or with null if there is none and it is only to be found.
struct look_up_stream {
  native_stream native;
  enum how_type { find, adopt, adopt_transient } how;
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
    std::variant<allocate_block, wait_for_memory, catch_up, trim_heaps, free_pointer, withdraw,
                 memory_freed, alarm, turn_is_due, fence_is_due, budget_made, budget_refunded,
                 budget_changed, change_budget, grant_dropped, watch_pressure, watch_health,
                 device_faulted, flush, take_snapshot, share_memory, wrap_range, unwrap_range,
                 change_limit, pause_adopted, resume_adopted, open_graph_pool, close_graph_pool,
                 heap_returned, segments_freed, open_stream, look_up_stream, stream_closed,
                 close_streams, close_memory, pager_message>;

} // namespace troupe::detail
