#pragma once

// A random program that pages, as data. The same seed and devices always give the same one.

#include "tests/model/program.hpp"

namespace troupe::model::paging {

/// What ordinary memory is taken from the driver in, on every device.
inline constexpr std::size_t heap_page_bytes = 2 * mib;

/// Buffers up to this size are so few that a region's fit in one page together.
inline constexpr std::size_t tiny_bytes = 512;

/// Owner 0 has no budget, and the others are tenants.
inline constexpr std::size_t owner_count = 3;
inline constexpr std::size_t graphs_per_client = 2;

enum class operation {
  renew, ///< Puts new memory in a slot.
  drop,
  commit,
  decommit,
  task,
  fill,
  upload,
  copy,
  download,
  capture,
  launch,
  evict,
  restore,
  hold,
  touch_held, ///< Works on a held region without declaring it, or by `record`.
  let_go,     ///< Of a region's hold.
  reopen,     ///< Drops a region's handle before its buffers, and makes another in its place.
  squeeze,    ///< Asks for memory that others need, and keeps it until all is still.
  flood, ///< Queues a command on a new ordinary buffer, for which there may be no room to spare.
  lower_limit, ///< Of the device or of a budget, until all is still.
  stall,       ///< The device starts no more of the stream's work.
  pause,       ///< No device starts any more work, the pager's copies included.
  settle,      ///< Waits for all that the client has begun.
  trim,
};

enum class memory { zeroed, loaded, pointer, ordinary, sparse };
enum class ending { succeeds, throws, stopped, past_deadline, near_deadline };

/// What a task does besides its work.
enum class extra { nothing, waits_at_gate, temporary, region_pointer };

struct operand {
  std::size_t index = 0; ///< Of a slot, or if `whole` of a region.
  bool whole = false;
  access_mode mode = access_mode::read;
};

/// A step does nothing if its memory is missing, or if it could leave no room for a command.
struct step {
  operation what{};
  std::size_t stream = 0;
  std::vector<operand> operands{};
  std::size_t bytes = 0;
  std::uint32_t shape = 0; ///< Picks cells, offsets, owners and graphs.
  ending end = ending::succeeds;
  extra also = extra::nothing;
  patience waits = patience::endless;
  int priority = 0;
  bool variant = false; ///< Picks the second of two ways to do it.
};

struct region_plan {
  std::size_t owner = 0;
  int priority = 0;
  bool discards = false;

  /// The most that it ever has, so that it can be brought in whole. Zero if there is no bound.
  std::size_t most_pages = 0;
};

struct slot_plan {
  memory kind{};
  std::size_t owner = 0;
  std::size_t region = none;
};

/// The clients are threads. They share the device, the streams and the budgets, and each has
/// regions and slots of its own.
///
/// No command needs more than `room_pages`, unless it could never fit. The limit and each budget
/// have `spare_pages` beside that, and the clients keep what cannot be evicted within those. So
/// whatever waits must be served in the end.
struct script {
  [[nodiscard]] std::size_t pages_for(std::size_t bytes) const {
    return (bytes + page_bytes - 1) / page_bytes;
  }

  std::uint64_t seed = 0;
  place where{};
  bool caching = true;
  bool shortcut = true;
  bool abrupt = false; ///< Whether it shuts down with work queued and buffers live.
  bool adopts = false; ///< Whether the first stream is adopted.
  bool overcommits =
      false;             ///< If so, a command may be refused for want of room, but must not hang.
  bool tenants = false;  ///< Whether any memory has a budget.
  bool reserves = false; ///< Whether the second tenant's budget is a reservation.
  std::size_t page_bytes = 0; ///< What it counts in: one of the device's pages, or several.
  std::size_t limit_bytes = 0;
  std::size_t host_limit_bytes = 0;
  std::size_t budget_bytes = 0;
  std::size_t guaranteed_bytes = 0; ///< The first tenant's.
  std::size_t ballast_bytes = 0;    ///< Committed throughout, which makes the CPU's limit small.
  std::size_t room_pages = 0;
  std::size_t spare_pages = 0;
  std::size_t spare_budget_pages = 0;
  std::size_t streams = 0;
  std::chrono::milliseconds hold_back_time{};
  std::vector<region_plan> regions;
  std::vector<slot_plan> slots;
  std::vector<std::vector<step>> clients;
};

/// The script uses one of `devices`.
script generate(std::uint64_t seed, const std::vector<place>& devices);

std::string to_string(const script& whole);

} // namespace troupe::model::paging
