#pragma once

#include "actors/device/paging/paged_region.hpp"

#include <functional>
#include <optional>
#include <span>
#include <string>

namespace troupe::detail {

/// Asks for regions to be evicted.
struct room_wanted {
  /// What it can wait for. Each includes those before it.
  enum patience_type { nothing, saves, pins };

  budget_state* scope = nullptr; ///< The budget that is full, or null for the device.
  std::size_t bytes = 0;
  bool takes_less = false;
  patience_type waits_for = nothing;
  claimant by{};
  const budget_state* for_budget = nullptr; ///< Its regions may go even within its share.
  std::function<std::string()> describe_asker{};

  /// The groups of the demand that wants it. They stay, and get the victims' frames.
  std::span<page_group* const> newcomers{};
  const page_demand* pinned_by_asker = nullptr;
  /// Of a prefetch, which leaves what is needed no later than itself, or has a higher priority.
  std::optional<std::size_t> position{};
};

/// What came of it.
struct relief {
  enum verdict_type {
    freed,
    coming, ///< The pager will begin a new round when it has changed.
    none,
    borrowed_heap, ///< Try again after the next message.
  };

  verdict_type verdict;
  std::optional<error> failure{}; ///< Why it is `none`, if a save or the driver has failed.
};

} // namespace troupe::detail
