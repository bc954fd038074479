#pragma once

#include "actors/heap/block.hpp"
#include "actors/protocol/page_demand.hpp"
#include "actors/shared/block_owner.hpp"
#include "actors/sync/append_only_list.hpp"
#include "actors/sync/inbox.hpp"
#include "actors/sync/pin_count.hpp"
#include "troupe/region.hpp"

#include <algorithm>
#include <memory>
#include <string>

namespace troupe::detail {

struct paged_buffer;
struct paged_region;

/// What `region_stats` is read from. Only the device actor changes it.
struct region_figures {
  [[nodiscard]] region_stats snapshot() const noexcept {
    return {bytes.get(),       resident_bytes.get(), loaded_bytes.get(),
            saved_bytes.get(), evicted_bytes.get(),  evictions.get()};
  }

  figure<std::size_t> bytes;
  figure<std::size_t> resident_bytes;
  figure<std::size_t> loaded_bytes;
  figure<std::size_t> saved_bytes;
  figure<std::size_t> evicted_bytes;
  figure<std::size_t> evictions;
};

/// What all threads may know of a region. Its buffers and the device actor share it.
struct region_state : block_owner {
  region_state(device_state& device, std::string name, const region_options& options) noexcept
      : block_owner(device, memory_kind::main, reuse_rule::once_finished, nullptr),
        name(std::move(name)), priority(options.priority), on_eviction(options.on_eviction) {}

  const std::string name;
  const int priority;
  const eviction on_eviction;
  std::shared_ptr<runtime_state> runtime;
  std::shared_ptr<budget_state> budget; ///< As a handle, so that a reservation stays open.

  region_block* whole = nullptr; ///< Stands for all of it. Its history has the accesses to all.
  // Callers write the first, and streams the second, so each has cache lines of its own.
  alignas(64) access_history parts; ///< The accesses to any one buffer.
  alignas(64) pin_count pins;       ///< Of all of it.
  /// The `write_failed` messages that the device actor has yet to see. Meanwhile no block's
  /// `is_ready` is to be trusted.
  alignas(64) figure<std::size_t> unseen_failures;
  figure<std::size_t> holds; ///< Those that the program still has.
  /// Counts allocations and drops, so that an access to all of it can mean the buffers that it had
  /// when that was submitted.
  figure<std::uint64_t> generation;
  figure<std::uint64_t> changed_in; ///< The latest in which all of it was changed.
  region_figures figures;
  paged_region* paged = nullptr; ///< The device actor's.

protected:
  ~region_state() = default;
};

/// A buffer of a region, or the block that stands for all of one. Like a heap's, these records last
/// as long as the runtime's state, and serve one buffer after another.
///
/// A command pins `pins` and then reads `is_ready`. The device actor clears that only while it has
/// `pins` locked, or where it stays right for those who have seen it set. So a command that finds
/// it set may use the memory until it unpins, and needs no message.
struct region_block : block {
  static region_block& of(block& paged) noexcept {
    assert(paged.purpose == block_purpose::paged);
    return static_cast<region_block&>(paged);
  }

  [[nodiscard]] region_state& region() const noexcept { return *of_region; }
  [[nodiscard]] bool is_whole() const noexcept { return region().whole == this; }

  [[nodiscard]] bool looks_ready() const noexcept {
    return region().unseen_failures.get() == 0 && is_ready.is_set();
  }

  /// Whether it is one of the buffers that a use names.
  [[nodiscard]] bool is_meant_by(const page_use& use) const noexcept {
    return use.block == this || (added_in <= use.generation && use.generation < dropped_in.get());
  }

  // What a stream reads lies apart from the history, which callers write.
  alignas(64) region_state* of_region = nullptr;
  std::uint64_t added_in = 0;
  figure<std::uint64_t> dropped_in{UINT64_MAX};
  pin_count* pins = nullptr; ///< Of its pages, or of the region.
  flag is_ready;             ///< Its contents are in memory, and no write of them has failed.
  flag has_changed;          ///< Set under a pin, and read under the lock.
  std::shared_ptr<region_state> kept; ///< Its buffer's share.
  paged_buffer* paged = nullptr;      ///< The device actor's. Null for the whole.
};

/// Notes what a demand that has its pins may change.
inline void note_changes(const page_demand& pinned) noexcept {
  for (const page_use& each : pinned.uses()) {
    if (each.mode == access_mode::read)
      continue;
    if (each.block->is_whole()) // A hold adds the buffers that come later as it ends.
      each.block->region().changed_in.raise_to(pinned.kind == page_demand::work ? each.generation
                                                                                : 0);
    if (!each.block->has_changed.is_set())
      each.block->has_changed.set();
  }
}

inline bool is_ready(const page_demand& demand) noexcept {
  return std::ranges::all_of(demand.uses(),
                             [](const page_use& each) { return each.block->is_ready.is_set(); });
}

/// What all threads may know of a device's paging.
struct paging_account {
  [[nodiscard]] paging_stats snapshot(std::size_t mapped_bytes) const noexcept {
    return {totals.snapshot(), mapped_bytes, host_bytes.get(), spilled_bytes.get()};
  }

  flag is_in_use;
  region_figures totals;
  figure<std::size_t> host_bytes; // The mover that saves writes these two.
  figure<std::size_t> spilled_bytes;
  /// Of blocks that count as live, but reach the program only once their clears have been issued.
  figure<std::size_t> uncleared_bytes;
  /// Holds that have ended, and keep their pins until a command covers the host's launches. These
  /// are the only pins that can wait for a command which has not been issued.
  figure<std::size_t> ending_holds;
  // A block and its group's pins are reused, and outlast the pager, as a buffer or a hold may.
  append_only_list<region_block> records;
  append_only_list<pin_count> group_pins;

  /// The demands of commands, as they are submitted. The pager takes them with any message, so one
  /// is sent only if a demand needs it, or if many have gathered.
  alignas(64) inbox<page_demand> announced;
  figure<std::size_t> announcements;
};

} // namespace troupe::detail
