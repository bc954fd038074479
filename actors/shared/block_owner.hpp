#pragma once

#include "actors/heap/block.hpp"
#include "actors/order/timeline.hpp"
#include "devices/driver.hpp"

namespace troupe::detail {

/// When a heap may hand out a block again that commands were using.
enum class reuse_rule {
  /// At once: new owners are ordered after them. For a GPU stream's buffers.
  in_stream_order,
  /// Once they are issued: the new owner may be the running task, which is ahead of the queue.
  once_issued,
  /// Once they have finished: the new owner may be the host.
  once_finished,
};

/// What a block goes back to when its buffer is dropped: a heap, the host that it was wrapped for,
/// or a stream's fast memory. Its fields never change while it has a block out.
class block_owner {
public:
  /// For any thread. It cannot fail and never waits. @pre The block's host uses are fenced.
  virtual void release(block& dropped) noexcept = 0;

  /// Keeps the record of its block, though not the memory. Null for a heap, whose records all stay.
  [[nodiscard]] virtual std::shared_ptr<const void> share_record() const noexcept { return {}; }

  device_state& device;
  const memory_kind kind;
  const reuse_rule rule;
  detail::timeline* const timeline; ///< Null for memory that belongs to no stream.
  graph_pool_state* pool = nullptr; ///< Set if this is a graph pool's heap.

protected:
  block_owner(device_state& device, memory_kind kind, reuse_rule rule,
              detail::timeline* timeline) noexcept
      : device(device), kind(kind), rule(rule), timeline(timeline) {}
  block_owner(const block_owner&) = default;
  ~block_owner() = default;
};

/// A command on the heap's timeline that is, or comes after, `work`, and that every new owner of
/// one of its blocks is sure to come after. Zero if there is none.
std::uint64_t safe_follower(const block_owner& heap, command_id work) noexcept;

/// Decides whether a dropped block may go back to its heap now. If so, its users are forgotten and
/// `ready_after` stands for them.
bool try_make_reusable(block& dropped) noexcept;

} // namespace troupe::detail
