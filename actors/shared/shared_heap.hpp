#pragma once

#include "actors/heap/heap.hpp"
#include "actors/heap/return_list.hpp"
#include "actors/protocol/to_device.hpp"
#include "actors/shared/block_owner.hpp"
#include "actors/sync/figure.hpp"

#include <atomic>
#include <cassert>
#include <cstddef>
#include <unordered_map>

namespace troupe::detail {

class recorder;

/// Who may borrow a heap.
enum class borrowers {
  anyone,
  carve_outs, ///< Only to take a block of one, or to return it. Neither changes what others can
              ///< get.
};

/// The one shortcut past the mailboxes: try, and otherwise delegate.
///
/// The device actor owns every heap, but a round trip to it costs far more than an
/// allocation does. So it leaves each heap in a slot, from which a caller may borrow it for one
/// allocation or free. A caller that finds the slot empty, or the heap short, asks the actor
/// instead. Nobody waits for a borrower, not even the actor: it marks the slot as recalled, and the
/// borrower then sends word when it has put the heap back.
///
/// The slot is one word with three bits. A caller may only set `borrowed`, while that and
/// `recalled` are clear, and only the device actor changes `recalled` and `carve_outs_only`. So at
/// most one thread holds the heap, and it sees all that the last holder wrote. A block that is
/// freed while the heap is held joins a list, which the next holder empties.
class shared_heap final : public block_owner {
public:
  shared_heap(device_state& device, memory_kind kind, reuse_rule rule, detail::timeline* timeline,
              heap_layout layout);

  /// @pre The block came from a heap.
  static shared_heap& of(const block& piece) noexcept {
    assert(dynamic_cast<shared_heap*>(piece.owner) != nullptr);
    return static_cast<shared_heap&>(*piece.owner);
  }

  detail::recorder* const recorder; ///< The runtime's, where every allocation finds it cheaply.

  // For any thread.

  /// Null if the heap could not be borrowed, or it or the budget is short.
  block* try_allocate(std::size_t bytes, block_purpose purpose, charge_target charged = {},
                      std::size_t padding = 0);

  void release(block& dropped) noexcept override;

  /// Cannot fail, and never waits. @pre `try_make_reusable` has agreed.
  void free(block& reusable) noexcept;

  /// The same for a block that is charged.
  void refund_and_free(block& reusable) noexcept;

  /// Looks up and forgets a block that was allocated by pointer; `found` is null for a stranger.
  /// Returns false if the heap could not be borrowed.
  bool try_claim(void* pointer, block*& found) noexcept;

  /// A block that goes by way of the release actor is not live meanwhile. The first call says so,
  /// and the second undoes it. The third hands it back, and returns false once the heap has closed.
  void note_leaving(std::size_t bytes) noexcept { dropped_bytes_ += bytes; }
  void note_staying(std::size_t bytes) noexcept { dropped_bytes_ -= bytes; }
  bool hand_back(block& reusable) noexcept;

  // What its holder last published. These are exact only for the holder.
  [[nodiscard]] std::uint64_t allocations() const noexcept { return allocations_; }
  [[nodiscard]] std::size_t dropped_bytes() const noexcept { return dropped_bytes_; }
  [[nodiscard]] std::size_t live_bytes() const noexcept {
    const std::size_t used = used_bytes_;
    return used - std::min(used, dropped_bytes());
  }

  /// The bytes that will come back without any help from the user.
  [[nodiscard]] std::size_t work_bytes() const noexcept { return work_bytes_.get(); }

  /// What is live, dropped or in a partition, and the same without what is dropped.
  [[nodiscard]] std::size_t taken_bytes() const noexcept { return taken_bytes_; }
  [[nodiscard]] std::size_t kept_bytes() const noexcept {
    const std::size_t taken = taken_bytes_;
    return taken - std::min(taken, dropped_bytes());
  }

  figure<std::size_t> set_aside_bytes; ///< All that it has, while graphs may replay on it.

  /// Another heap of its stream and rule, once there is one, with the buffers of guaranteed shares.
  /// Waiters can get nothing from that, so they never keep it from its callers.
  figure<shared_heap*> for_shares{nullptr};

  // For the device actor.

  /// Stops lending the heap. Returns null if it is borrowed; `heap_returned` will follow.
  heap* recall() noexcept;

  /// @pre The heap is recalled and back.
  heap& recalled_heap() noexcept {
    assert((word_ & ~carve_outs_only) == recalled);
    return heap_;
  }

  /// Has the next block that comes back send `memory_freed`. @pre The heap is recalled and back.
  void watch_returns() noexcept;

  /// Whether none has come back since.
  [[nodiscard]] bool is_watched() const noexcept { return returns_.is_watched(); }

  /// Whether it is a stream's, is lent only to carve-outs, which had all its free memory then, and
  /// no other block has come back since. A recall would gain nothing, and would stop their
  /// allocations.
  [[nodiscard]] bool has_nothing_to_spare() const noexcept;

  /// Publishes the heap's figures, if it is recalled and back.
  void publish_recalled() noexcept;

  /// Publishes them and, if the shortcut is on, lends the heap again.
  void lend(borrowers to = borrowers::anyone) noexcept;

  /// Only that actor changes it, so it need not recall the heap.
  [[nodiscard]] std::size_t held_bytes() const noexcept { return heap_.held_bytes(); }

  /// Whether graphs may replay on the free memory, which then serves nobody else.
  /// A change is published by the next `lend` of the recalled heap.
  [[nodiscard]] bool is_set_aside() const noexcept { return set_aside_; }
  void set_aside(bool for_graphs) noexcept { set_aside_ = for_graphs; }

  // For whoever holds the heap.

  /// Notes what a block that was requested here is for. @pre Its own heap is held too.
  void hand_out(block& allocated, block_purpose purpose);

  [[nodiscard]] const tenant_map& tenants() const noexcept { return heap_.tenants(); }

  [[nodiscard]] const std::unordered_map<void*, block*>& pointers() const noexcept {
    return by_pointer_;
  }
  block* claim(void* pointer) noexcept;
  void take_back(block& reusable) noexcept;

  /// Takes no block back from now on. Returns its share of the buffers that are still out; since
  /// a pointer may be noted in another slot than its own, only the sum over all slots is a count.
  std::size_t close() noexcept;

private:
  class loan;

  static constexpr unsigned borrowed = 1;
  static constexpr unsigned recalled = 2;
  static constexpr unsigned carve_outs_only = 4;

  block* try_allocate_charged(std::size_t bytes, charge_target charged, bool entitled);
  void free_by_list(block& reusable) noexcept;
  bool try_borrow(bool for_carve_out) noexcept;
  void put_back() noexcept;
  void take_returned(block& returned) noexcept;
  void take_returns() noexcept;
  void publish() noexcept;

  // Threads that do not hold the heap write to the list, so it has a cache line of its own.
  alignas(64) return_list returns_;
  alignas(64) std::atomic<std::size_t> used_bytes_{0};
  std::atomic<std::size_t> taken_bytes_{0};
  std::atomic<std::uint64_t> allocations_{0};
  std::atomic<std::size_t> dropped_bytes_{0};
  std::atomic<unsigned> word_;
  heap heap_;
  figure<std::size_t> work_bytes_;
  bool set_aside_ = false;
  std::unordered_map<void*, block*> by_pointer_;
};

} // namespace troupe::detail
