#pragma once

#include "actors/shared/shared_heap.hpp"
#include "actors/sync/handoff.hpp"

namespace troupe::detail {

/// What everyone may know of a graph pool. Like a timeline, it passes from one pool to the next.
struct graph_pool_state {
  [[nodiscard]] shared_heap& heap() const noexcept { return shared_heap::of(whole); }

  /// Stands for all the pool's memory. A replay writes it, and an access to any of the pool's
  /// buffers reads it.
  block whole;

  handoff<command_id> last_replay; ///< The one that was issued last.
};

} // namespace troupe::detail
