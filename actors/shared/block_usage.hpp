#pragma once

#include "actors/shared/block_owner.hpp"
#include "actors/sync/figure.hpp"

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>

namespace troupe::detail {

/// Time within a run: the number of blocks that it has allocated.
using run_clock = figure<std::uint32_t>;

/// What becomes of one block of a planned run, in fast memory or not. Whoever submits an access to
/// the block, or drops it, writes here.
struct block_usage {
  static constexpr std::uint32_t still_live = std::numeric_limits<std::uint32_t>::max();
  static constexpr std::uint32_t still_busy = still_live - 1; ///< Dropped, but not yet reusable.

  block_usage(std::shared_ptr<const run_clock> clock, const block_owner& heap,
              command_id born_in) noexcept
      : clock(std::move(clock)), heap(heap), born_in(born_in) {}

  void note_drop(const block& dropped) noexcept;

  const std::shared_ptr<const run_clock> clock;
  const block_owner& heap;  ///< The one that it was asked of.
  const command_id born_in; ///< The GPU task that allocated it, if one did.
  figure<std::uint32_t> accesses;
  figure<std::uint32_t> dropped_at{still_live};
};

inline void note_access(const block& touched) noexcept {
  if (touched.usage)
    touched.usage->accesses.add(1);
}

/// The `ready_after` that a block of `heap` would need in order to take over the bytes of a dropped
/// one now. Nothing if its owner could get ahead of the work on them. @pre `dropped` has a `usage`.
std::optional<std::uint64_t> reusable_after(const block& dropped, const block_owner& heap) noexcept;

} // namespace troupe::detail
