#pragma once

#include "actors/heap/block.hpp"
#include "actors/heap/return_list.hpp"
#include "actors/order/timeline.hpp"
#include "devices/driver.hpp"

#include <atomic>
#include <cstddef>

namespace troupe::detail {

class recorder;

/// When a heap may hand out a block again that commands were using.
enum class reuse_rule {
  /// At once: new owners are ordered after them. For a GPU stream's buffers.
  in_stream_order,
  /// Once they are issued: the new owner may be the running task, which is ahead of the queue.
  once_issued,
  /// Once they have finished: the new owner may be the host.
  once_finished,
};

/// What everyone may know of a heap: where its blocks go back to, and when.
struct block_owner {
  block_owner(device_state& device, memory_kind kind, reuse_rule rule,
              detail::timeline* timeline) noexcept;

  device_state& device;
  const memory_kind kind;
  const reuse_rule rule;
  detail::timeline* const timeline; ///< Null for memory that belongs to no stream.
  detail::recorder* const recorder; ///< The runtime's, where every allocation finds it cheaply.
  graph_pool_state* pool = nullptr; ///< Set before first use, if this is a graph pool's heap.

  /// Blocks that may be reused, for whoever holds the heap next. Other threads write here, so it is
  /// off the constants' cache line.
  alignas(64) return_list returns;
  alignas(64) std::atomic<std::size_t> used_bytes{0}; ///< Out of the heap. Written by its holder.
  std::atomic<std::size_t> dropped_bytes{0};   ///< The part of that which is on its way back.
  std::atomic<std::size_t> set_aside_bytes{0}; ///< All that it has, while graphs may replay on it.
  std::atomic<std::ptrdiff_t> borrowed_bytes{0}; ///< From other heaps, less what it has lent them.

  [[nodiscard]] std::size_t live_bytes() const noexcept {
    const std::size_t used = used_bytes;
    return used - std::min(used, dropped_bytes.load());
  }

  /// Tells the device actor that a block has come back to a list that it watches.
  void notify_owner() noexcept;
};

/// What everyone may know of a graph pool. Like a timeline, it passes from one pool to the next.
struct graph_pool_state {
  graph_pool_state() = default;
  graph_pool_state(const graph_pool_state&) = delete;
  graph_pool_state& operator=(const graph_pool_state&) = delete;
  ~graph_pool_state() { delete last_replay.load(); }

  /// Stands for all the pool's memory, and its owner is the pool's heap. A replay writes it, and an
  /// access to any of the pool's buffers reads it.
  block whole;

  /// The replay that was issued last. Whoever takes it out owns it.
  std::atomic<command_id*> last_replay{nullptr};
};

/// A command on the heap's timeline that is, or comes after, `work`, and that every new owner of
/// one of its blocks is sure to come after. Zero if there is none.
std::uint64_t safe_follower(const block_owner& heap, command_id work) noexcept;

/// Decides whether a dropped block may go back to its heap now. If so, its users are forgotten and
/// `ready_after` stands for them.
bool try_make_reusable(block& dropped) noexcept;

} // namespace troupe::detail
