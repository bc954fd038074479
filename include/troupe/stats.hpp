#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

namespace troupe {

/// One kind of memory on one device. Blocks count at their size rounded up to 256 bytes. The fields
/// are read one by one, so they add up exactly only while nothing allocates or frees.
struct memory_stats {
  std::size_t limit_bytes = 0;         ///< The most that may be reserved.
  std::size_t reserved_bytes = 0;      ///< Taken from the driver: live, pending, cached, graph.
  std::size_t peak_reserved_bytes = 0; ///< The most that has been reserved at once.
  std::size_t live_bytes = 0;          ///< Allocated and not yet dropped.
  std::size_t pending_bytes = 0;       ///< Dropped, but still in use by unfinished work.
  std::size_t cached_bytes = 0;        ///< Free for later allocations.
  std::size_t pending_blocks = 0;      ///< How many blocks are pending.
  std::size_t graph_bytes = 0;         ///< Free, but set aside in graph pools for their replays.
  std::size_t promised_bytes = 0;      ///< Cached, but set aside by reservations and not spent.
  std::size_t guaranteed_bytes = 0;    ///< The budgets' guaranteed shares, used or not.
  std::size_t waiters = 0;             ///< Requests that are waiting for memory or for a budget.

  /// Calls to the driver that take or return memory or addresses. CUDA needs four to map some
  /// pages, and one to unmap them.
  std::uint64_t driver_calls = 0;
};

/// What `region::stats` returns. Buffers count at the sizes that were asked for.
struct region_stats {
  std::size_t bytes = 0;
  std::size_t resident_bytes = 0;

  // Totals since it was made.
  std::uint64_t loaded_bytes = 0; ///< Read from files and from saved copies.
  std::uint64_t saved_bytes = 0;  ///< Written to pinned memory or to disk.
  std::uint64_t evicted_bytes = 0;
  std::uint64_t evictions = 0; ///< Each takes some of its buffers for one cause.
};

/// All the regions of a device together, those that have gone included, and its sparse buffers.
struct paging_stats : region_stats {
  std::size_t mapped_bytes = 0;  ///< Their pages, which are a part of the device's live bytes.
  std::size_t host_bytes = 0;    ///< Saved copies in pinned memory.
  std::size_t spilled_bytes = 0; ///< Saved copies on disk.
};

/// One eviction, as `device::evictions` lists it.
struct eviction_info {
  std::string region;
  std::size_t bytes = 0;
  std::string forced_by; ///< Such as `the task "decode", which needs the region "llama"`.
  std::chrono::system_clock::time_point at;
};

/// The device's own memory, and the pinned host memory that belongs to it.
struct device_stats : memory_stats {
  memory_stats pinned;
  std::size_t fast_bytes = 0; ///< Its streams' fast memory. Unless it is L3, it counts as live too.
  paging_stats paging{};
};

/// One block of a device's memory, as `device::blocks` lists it.
struct block_info {
  enum state_type {
    live,
    pending, ///< Dropped, but still in use by unfinished work.
    cached,
  };

  void* address = nullptr;
  std::size_t bytes = 0;
  std::size_t requested_bytes = 0; ///< Zero if it is cached.
  state_type state = cached;
  void* segment = nullptr; ///< The start of its driver allocation, or its run of mapped pages.
  bool for_small_blocks = false; ///< Whether that segment is kept for the smallest sizes.
  void* native_stream = nullptr; ///< Of the stream whose heap it lies in. Null in a graph pool.
};

/// What `stream::stats` returns.
struct stream_stats {
  std::size_t users = 0;               ///< Handles that keep it open. Copies of one count once.
  std::size_t resources = 0;           ///< Library handles and the like.
  std::size_t workspace_bytes = 0;     ///< Part of the device's live bytes.
  std::size_t unfinished_commands = 0; ///< Submitted, and not yet finished.
  std::size_t staged_bytes = 0;        ///< Copies of their sources that unfinished uploads hold.
  std::size_t fast_bytes = 0;          ///< Its fast memory, the libraries' part included.
};

/// What `budget::stats` returns.
struct budget_stats {
  std::size_t limit_bytes = 0;
  std::size_t used_bytes = 0; ///< Blocks at their rounded sizes, and reservations in full.
  std::size_t peak_used_bytes = 0;
  std::size_t waiters = 0;
  std::size_t guaranteed_bytes = 0;
};

/// What `memory_plan::stats` returns.
struct plan_stats {
  std::uint64_t runs = 0;
  std::uint64_t unplanned_runs = 0; ///< Those that found no fast memory, or found it in use.
  std::uint64_t layouts = 0;        ///< How many times it has planned.
  std::uint64_t requested_bytes = 0;
  std::uint64_t fast_bytes = 0;     ///< Served from fast memory.
  std::uint64_t outgrown_bytes = 0; ///< Of blocks that were too large for their slots.
  std::uint64_t blocked_bytes = 0;  ///< Of those whose slots held a live block, or unfinished work.

  /// The share of the requested bytes that fast memory served, from 0 to 1.
  [[nodiscard]] double hit_rate() const noexcept {
    return fast_bytes != 0 ? static_cast<double>(fast_bytes) / static_cast<double>(requested_bytes)
                           : 0;
  }
};

} // namespace troupe
