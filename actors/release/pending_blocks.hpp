#pragma once

#include "actors/heap/block.hpp"
#include "actors/shared/block_owner.hpp"

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace troupe::detail {

/// Dropped blocks, each filed under one command that it still waits for. It refunds their budgets
/// when the last has finished. Single-threaded.
class pending_blocks {
public:
  void add(block& dropped);

  /// Moves on the blocks whose commands have finished, on one timeline or on all.
  void poll(timeline* timeline);
  void poll();

  /// Moves on the blocks of `heap` that it may reuse although their commands have not finished,
  /// because its stream already waits for those.
  void reuse_early(const block_owner& heap);

  /// The blocks that may go back to their heaps.
  std::vector<block*> take_ready() noexcept { return std::exchange(ready_, {}); }

  /// The commands that have come to head their timelines' files since the last call. Each is a
  /// reason to poll that timeline when it finishes.
  std::vector<command_id> take_new_heads() noexcept { return std::exchange(new_heads_, {}); }

  /// For each timeline, the last command that anything here waits for.
  [[nodiscard]] std::vector<command_id> last_commands() const;

private:
  void file(command_id under, block& waiting);

  std::map<timeline*, std::multimap<std::uint64_t, block*>> files_; // None is empty.

  /// The commands submitted and issued when a heap's blocks were last looked at, if it has had no
  /// new ones since.
  std::map<const block_owner*, std::pair<std::uint64_t, std::uint64_t>> looked_at_;

  std::vector<block*> ready_;
  std::vector<command_id> new_heads_;
};

} // namespace troupe::detail
