#pragma once

#include "actors/heap/extent.hpp"
#include "actors/heap/tenant_map.hpp"
#include "actors/heap/wrap_writes.hpp"
#include "actors/order/access_history.hpp"
#include "actors/order/outcome.hpp"
#include "actors/sync/figure.hpp"
#include "actors/sync/flag.hpp"
#include "troupe/fwd.hpp"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace troupe::detail {

struct aliases;
class block_owner;
struct block_usage;
struct partition;

enum class block_purpose : std::uint8_t {
  buffer,
  pointer, ///< It will be freed by its address.
  work,    ///< A temporary or staging, which is freed when its command is done.
  wrapped, ///< The host's memory, which no heap has.
  planned, ///< In a stream's fast memory.
  paged,   ///< A `region_block`.
  sparse,  ///< A `sparse_block`.
};

/// The owners of a block besides the last, which drops it. Only an owner adds another, so one that
/// finds none knows that it is alone. Any thread may call it.
class share_count {
public:
  [[nodiscard]] bool is_shared() const noexcept { return others_ != 0; }
  void add() noexcept { ++others_; }

  /// Returns whether the caller was the last owner after all.
  bool give_up() noexcept {
    if (others_.fetch_sub(1) != 0)
      return false;
    others_ = 0;
    return true;
  }

private:
  std::atomic<std::uint32_t> others_{0};
};

/// The host's record of one piece of a heap. It belongs to the heap while free, to a buffer while
/// live, and to the release actor while pending.
struct block : access_history {
  enum state_type : std::uint8_t {
    used,
    free,
    edge,         ///< No memory, but the upper end of a run.
    growing_edge, ///< One above which the heap is likely to grow.
  };

  [[nodiscard]] bool is_edge() const noexcept { return state >= edge; }

  [[nodiscard]] bool is_free_in(const detail::partition* within) const noexcept {
    return state == free && partition == within;
  }

  /// Whether its allocation had to clear some of it, which on a GPU may not have finished.
  [[nodiscard]] bool is_being_cleared() const noexcept { return cleared && !foreign.empty(); }

  /// Notes in `map` who may have written `part` of it. @pre It has been dropped.
  void leave_tenants_in(tenant_map& map, extent part) const noexcept {
    if (cleared)
      map.set(part, tenants.get());
    else
      map.add(part, tenants.get());
  }

  // Fixed while the block is used.
  extent memory;
  std::byte* base = nullptr; ///< The start of its segment or address range.
  block_owner* owner = nullptr;
  detail::partition* partition = nullptr; ///< Null if its memory may serve anyone.

  /// The command on its heap's timeline that earlier owners' work ends with, or zero. Whatever
  /// touches the memory must come after it.
  std::uint64_t ready_after = 0;

  /// Links it into a bin while free, and into a `return_list` once dropped.
  block* next = nullptr;

  // The heap's.
  block* previous = nullptr; ///< In its bin.
  block* below = nullptr;    ///< Its neighbours by address.
  block* above = nullptr;
  extent busy; ///< The part of a free block that `ready_after` is about.
  state_type state = used;
  std::uint8_t size_class = 0;

  bool read_only = false; ///< Only a wrapped block can be, from before its buffer is handed out.

  // Set while the heap is held, so that a snapshot may read them.
  block_purpose purpose = block_purpose::buffer;
  flag pending; ///< Except that any thread may set this.
  std::size_t requested_bytes = 0;

  // The buffer's.
  std::uint32_t stream_generation = 0;
  share_count graphs;
  figure<std::uint32_t> drops; ///< Tells this buffer from the later ones that get its record.
  tenant_tag tenants;
  std::uint64_t born_in = 0;            ///< The GPU task that allocated it, on its heap's timeline.
  std::uint64_t grant = 0;              ///< Its number, if it was granted while others waited.
  stream_state* stream = nullptr;       ///< What it was allocated on; null for pinned memory.
  std::shared_ptr<budget_state> budget; ///< What it is charged to, until it is refunded.
  std::shared_ptr<detail::block_usage> usage; ///< Set if it belongs to a planned run.
  std::shared_ptr<const outcome> writer;      ///< The last write, whose failure its readers share.
  wrap_writes by_wraps;                       ///< Later ones, through wraps of its memory.
  const detail::aliases* aliases = nullptr;   ///< Set if it is wrapped or planned.
  extent foreign;       ///< What may hold another tenant's bytes, as found when it was charged.
  bool cleared = false; ///< Whether it holds the bytes of `tenants` alone.
};

} // namespace troupe::detail
