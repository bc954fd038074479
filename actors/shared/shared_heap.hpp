#pragma once

#include "actors/heap/heap.hpp"
#include "actors/shared/block_owner.hpp"
#include "actors/shared/budget_state.hpp"

#include <atomic>
#include <cstddef>
#include <unordered_map>

namespace troupe::detail {

/// The one shortcut past the mailboxes: try, and otherwise delegate.
///
/// The device actor owns every heap, but a round trip to it costs a hundred times what an
/// allocation does. So it leaves each heap in a slot, from which a caller may borrow it for one
/// allocation or free. A caller that finds the slot empty, or the heap short, asks the actor
/// instead. Nobody waits for a borrower, not even the actor: it marks the slot as recalled, and the
/// borrower then sends word when it has put the heap back.
class shared_heap : public block_owner {
public:
  shared_heap(device_state& device, memory_kind kind, reuse_rule rule, detail::timeline* timeline,
              heap_layout layout);

  /// Every home is a slot.
  static shared_heap& of(block_owner& heap) noexcept { return static_cast<shared_heap&>(heap); }

  // For any thread.

  /// Null if the heap could not be borrowed, or it or the budget is short.
  block* try_allocate(std::size_t bytes, block_purpose purpose, charge_target charged = {},
                      std::size_t padding = 0);

  /// Cannot fail, and never waits. @pre `try_make_reusable` has agreed.
  void free(block& settled) noexcept;

  /// Looks up and forgets a block that was allocated by pointer; `found` is null for a stranger.
  /// Returns false if the heap could not be borrowed.
  bool try_claim(void* pointer, block*& found) noexcept;

  // For the device actor.

  /// Stops lending the heap. Returns null if it is borrowed; `heap_returned` will follow.
  heap* recall() noexcept;

  /// Has the next block that comes back send `memory_freed`. @pre The heap is recalled and back.
  void watch_returns() noexcept;

  /// Publishes the heap's figures, if it is recalled and back.
  void publish_recalled() noexcept;

  /// Publishes them and, if the shortcut is on, lends the heap again.
  void lend() noexcept;

  /// Whether graphs may replay on the free memory, which then serves nobody else.
  /// A change is published by the next `lend` of the recalled heap.
  [[nodiscard]] bool is_set_aside() const noexcept { return set_aside_; }
  void set_aside(bool for_graphs) noexcept { set_aside_ = for_graphs; }

  // For whoever holds the heap.

  /// Notes what a block that was requested here is for. @pre Its own heap is held too.
  void hand_out(block& allocated, block_purpose purpose);

  /// The bytes that will come back without any help from the user.
  [[nodiscard]] std::size_t work_bytes() const noexcept { return work_bytes_; }

  block* claim(void* pointer) noexcept;
  void take_back(block& settled) noexcept;

  /// Takes no block back from now on. Returns its share of the buffers that are still out; since
  /// a pointer may be noted in another slot than its own, only the sum over all slots is a count.
  std::size_t close() noexcept;

private:
  class loan;

  static constexpr unsigned borrowed = 1;
  static constexpr unsigned recalled = 2;

  bool try_borrow() noexcept;
  void put_back() noexcept;
  void take_returned(block& returned) noexcept;
  void take_returns() noexcept;
  void publish() noexcept;

  std::atomic<unsigned> word_;
  heap heap_;
  std::size_t work_bytes_ = 0;
  bool set_aside_ = false;
  std::unordered_map<void*, block*> by_pointer_;
};

} // namespace troupe::detail
