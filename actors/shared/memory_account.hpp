#pragma once

#include "actors/protocol/queue_length.hpp"
#include "actors/shared/shared_heap.hpp"
#include "actors/sync/append_only_list.hpp"
#include "actors/sync/figure.hpp"
#include "troupe/stats.hpp"

#include <atomic>
#include <cstddef>

namespace troupe::detail {

/// 64 TiB. It leaves room to round and to double a request without overflow.
inline constexpr std::size_t max_limit = std::size_t{1} << 46;

/// What all threads may know of one kind of memory on one device.
class memory_account {
public:
  [[nodiscard]] memory_stats snapshot() const noexcept;

  /// What is live or in a carve-out, and so stays out of others' reach until the program acts.
  [[nodiscard]] std::size_t kept_bytes() const noexcept;

  append_only_list<shared_heap> heaps;

  // The limit and what counts against it. Only the device actor changes them, so they are exact
  // there.

  [[nodiscard]] std::size_t limit_bytes() const noexcept { return limit_bytes_.get(); }
  void set_limit(std::size_t bytes) noexcept {
    limit_bytes_.set(bytes);
    highest_limit_bytes_.raise_to(bytes);
  }
  [[nodiscard]] std::size_t highest_limit_bytes() const noexcept {
    return highest_limit_bytes_.get();
  }

  [[nodiscard]] std::size_t reserved_bytes() const noexcept { return reserved_bytes_.get(); }
  void taken_from_driver(std::size_t bytes) noexcept {
    peak_bytes_.raise_to(reserved_bytes_.add(bytes));
  }
  void given_to_driver(std::size_t bytes) noexcept { reserved_bytes_.subtract(bytes); }

  /// Makes the peak what is reserved now. For any thread.
  void reset_peak() noexcept;

  // A waiter blocks the shortcut from before it is sent until the device actor has seen it, and has
  // recalled the heaps if it must wait. So no later allocation overtakes it. So does a command that
  // lacks room for its pages. A lost device blocks
  // the shortcut for good. Admitted work does not heed this.

  void waiter_sent(const waiter& request) noexcept {
    ++shortcut_blockers_;
    bytes_sent_with(request).add(std::min(request.total_bytes, max_limit));
  }
  void waiter_arrived(const waiter& request) noexcept {
    bytes_sent_with(request).subtract(std::min(request.total_bytes, max_limit));
  }
  void unblock_shortcut(std::size_t count) noexcept { shortcut_blockers_ -= count; }
  void block_shortcut() noexcept { ++shortcut_blockers_; }
  [[nodiscard]] bool shortcut_is_blocked() const noexcept { return shortcut_blockers_ != 0; }

  /// What is asked for by the waiters that have been sent, have not arrived, and might go ahead of
  /// one of that priority.
  [[nodiscard]] std::size_t bytes_on_their_way(int priority) const noexcept {
    return urgent_bytes_sent_.get() + (priority < 0 ? other_bytes_sent_.get() : 0);
  }

  /// Whether a waiter needs more than is free. The device actor says so, and then wakes the release
  /// actor, which keeps no finished block meanwhile.
  [[nodiscard]] bool has_waiters() const noexcept { return has_waiters_; }
  void set_has_waiters(bool any) noexcept { has_waiters_ = any; }

  // Blocks that the release actor has. The bytes leave before the block is back in its heap, since
  // a waiter that this wakes must not be told to wait for them. The count leaves after, so whoever
  // finds no pending block may go straight to the device actor and miss nothing.

  void block_deferred(std::size_t bytes) noexcept {
    pending_bytes_ += bytes;
    ++pending_blocks_;
  }
  void block_returning(std::size_t bytes) noexcept { pending_bytes_ -= bytes; }
  void block_returned() noexcept { --pending_blocks_; }
  [[nodiscard]] std::size_t pending_bytes() const noexcept { return pending_bytes_; }
  [[nodiscard]] bool has_pending_blocks() const noexcept { return pending_blocks_ != 0; }

private:
  figure<std::size_t>& bytes_sent_with(const waiter& request) noexcept {
    return request.priority > 0 || request.is_growth() ? urgent_bytes_sent_ : other_bytes_sent_;
  }

  figure<std::size_t> limit_bytes_;
  figure<std::size_t> highest_limit_bytes_;
  std::atomic<std::size_t> shortcut_blockers_{0};
  std::atomic<bool> has_waiters_{false};

  // The rest is written often, so it is kept off the cache line that every allocation reads.
  alignas(64) figure<std::size_t> reserved_bytes_;
  figure<std::size_t> peak_bytes_;
  std::atomic<std::size_t> pending_bytes_{0};
  std::atomic<std::size_t> pending_blocks_{0};
  figure<std::size_t> urgent_bytes_sent_;
  figure<std::size_t> other_bytes_sent_;

public:
  struct {
    figure<std::uint64_t> driver_calls;
    figure<std::size_t> waiters;
    figure<std::size_t> guaranteed_bytes;
  } published;

  figure<std::size_t> paged_bytes; ///< The live bytes that are in no heap.

  /// What reservations have not spent. It is below zero for a moment if two updates cross.
  figure<std::ptrdiff_t> promised_bytes;
  queue_length waiters_without_budget;
};

} // namespace troupe::detail
