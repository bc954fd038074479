#pragma once

// What only the device actor knows of a region.

#include "actors/protocol/transfer.hpp"
#include "actors/shared/region_state.hpp"
#include "base/interval_set.hpp"

#include <list>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

namespace troupe::detail {

struct page_group;

/// Whoever wants room.
struct claimant {
  // One of a lower rank may take what another has claimed. Commands rank from `first_command` up,
  // in the order in which they are tried.
  static constexpr std::uint64_t urgent = 0;
  static constexpr std::uint64_t waiter = 1;
  static constexpr std::uint64_t first_command = 2;

  std::uint64_t number = 0;
  std::uint64_t rank = urgent;
};

/// What a region and a group of pages each have, since either can be pinned.
struct pinnable {
  std::size_t holds = 0;
  claimant claimed_by;
  std::uint64_t claimed_in = 0; ///< The round, or zero.
  std::uint64_t last_used = 0;
  std::uint64_t listed_in = 0; ///< Keeps a list from having it twice.

  // For one choice of victims, which these name by its number.
  std::uint64_t spared_in = 0;
  std::uint64_t queued_in = 0;
  std::size_t next_use = 0; ///< How many commands with pages come first on that stream.
};

struct paged_buffer {
  enum state_type : std::uint8_t {
    absent,
    loading,
    clearing,
    cleared, ///< Its pages hold zeros and not its contents, so it can only be overwritten.
    resident,
  };

  [[nodiscard]] std::size_t bytes() const noexcept { return block->requested_bytes; }
  [[nodiscard]] bool is_arriving() const noexcept { return state == loading || state == clearing; }

  region_block* block;
  page_group* group;
  interval slot;   ///< In the group.
  bool is_pointer; ///< Any change to the whole region may reach it, however early that was queued.
  std::list<paged_buffer>::iterator in_group{};
  state_type state = absent;
  bool is_saving = false;

  // Of a pointer.
  command_id allocated_by{};
  std::uint64_t free_number = 0;

  // Its contents, unless they have changed: `saved`, or else `source`, or else zeros.
  saved_copy saved{};
  file_part source{};

  command_id
      overwritten_by{}; ///< The last that was submitted. Until then, loading would be in vain.

  std::optional<error> lost{};
  bool was_discarded = false;
  std::optional<error> failed_load{};  ///< The last, for those who were waiting for it.
  std::optional<error> failed_write{}; ///< What its readers get.
  std::weak_ptr<const outcome> failed_writer{};

  // For one look at a demand.
  std::uint64_t listed_in = 0;
  bool is_overwritten = false;
  bool is_changed = false;
};

/// Pages that are mapped and evicted together: those of one buffer, or one that small ones share.
struct page_group : pinnable {
  page_group(paged_region& region, std::uint64_t number, extent memory, pin_count& pins) noexcept
      : region(region), number(number), memory(memory), pins(pins) {}

  paged_region& region;
  const std::uint64_t number; ///< In the order in which they were made.
  const extent memory;
  pin_count& pins;
  std::list<paged_buffer> buffers;
  interval_set holes; ///< Of one that is shared.

  bool is_mapped = false;
  std::size_t saves = 0;         ///< Under way. It is not pinned meanwhile.
  std::uint64_t used_before = 0; ///< What `last_used` was before that use.
};

struct paged_region : pinnable {
  explicit paged_region(std::shared_ptr<region_state> state) noexcept : state(std::move(state)) {}

  [[nodiscard]] budget_state* budget() const noexcept { return state->budget.get(); }
  [[nodiscard]] std::string title() const { return "the region \"" + state->name + '"'; }

  const std::shared_ptr<region_state> state;
  std::map<std::uint64_t, page_group> groups;
  std::map<std::uint64_t, page_group*> mapped;                ///< By their last use.
  std::set<std::pair<std::size_t, std::uint64_t>> with_holes; ///< By their longest.
  std::unordered_map<void*, region_block*> pointers;
  /// Freed, but a GPU's task may still be at work on them. By stream, size and `free_number`.
  std::map<std::tuple<const timeline*, std::size_t, std::uint64_t>, region_block*> reusable;
  std::size_t saves = 0;
  command_id overwritten_by; ///< As a buffer's.
  std::size_t group_bytes = 0;
  std::size_t mapped_bytes = 0;
  std::size_t unready = 0; ///< The whole is ready when no buffer is not.
  std::size_t arriving = 0;
  bool is_closed = false;
};

} // namespace troupe::detail
