#pragma once

#include "actors/protocol/waiter.hpp"
#include "actors/sync/this_thread.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

namespace troupe::detail {

/// Tells a heap that takes turns with others, and can lend them its cache, from one that is active
/// beside them. Heaps of the second kind would take the same memory from each other with a message
/// each time, so they grow instead.
///
/// The shortcut only counts allocations, and the device actor looks at the counts at each miss. A
/// heap is active beside another if it allocates between that one's misses, or if it has soon
/// missed the ranges that it lent. Single-threaded.
class heap_activity {
public:
  /// A heap that is unused for so long is idle, and events that are further apart show nothing.
  static constexpr std::chrono::milliseconds idle_time{20};

  /// One thread may move on to another stream after so many allocations, on average over a few.
  static constexpr std::uint64_t least_turn = 32;
  static constexpr std::uint64_t turns_averaged = 4;

  /// What a miss shows of the others.
  struct verdict {
    instant active_after = instant::max(); ///< Those that have allocated since then are active.
    const heap_activity* owing = nullptr;  ///< It got this one's ranges by mistake.
  };

  void look(instant now, std::uint64_t allocations) noexcept {
    if (std::exchange(allocations_, allocations) != allocations)
      used_at_ = now;
    active_ = active_ && now - used_at_ < idle_time;
  }

  void note_loss(instant now, thread_id to_thread, const heap_activity& to) noexcept {
    loss_ = {now, to_thread, &to};
  }

  /// @pre It has just been looked at.
  verdict note_miss(instant now, thread_id asker) noexcept {
    const instant previous = std::exchange(missed_at_, now);
    if (!loss_)
      return {.active_after = now - previous < idle_time ? previous : instant::max()};

    const loss last = *std::exchange(loss_, std::nullopt);
    credit_ = std::min(credit_ + allocations_ - std::exchange(credited_, allocations_),
                       turns_averaged * least_turn);
    const bool earned = credit_ >= least_turn;
    credit_ -= earned ? least_turn : 0;
    if (now - last.at >= idle_time || (earned && asker == last.to_thread))
      return {};
    used_at_ = now;
    return {.active_after = last.at, .owing = std::exchange(active_, true) ? nullptr : last.to};
  }

  [[nodiscard]] bool may_lend(const verdict& of_asker) const noexcept {
    return this == of_asker.owing || (!active_ && used_at_ <= of_asker.active_after);
  }

private:
  struct loss {
    instant at;
    thread_id to_thread;
    const heap_activity* to;
  };

  std::uint64_t allocations_ = 0;
  instant used_at_; // When that count was first seen.
  instant missed_at_;
  std::optional<loss> loss_; // The last, if it has not missed since.
  bool active_ = false;      // It has soon missed what it lent, and has not been idle since.
  std::uint64_t credit_ = 0; // Allocations that have not yet paid for a turn.
  std::uint64_t credited_ = 0;
};

} // namespace troupe::detail
