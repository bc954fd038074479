#pragma once

#include "actors/device/heap_set.hpp"
#include "actors/shared/budget_state.hpp"

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace troupe::detail {

/// Keeps memory set aside for reservations and guaranteed shares, and allocates from it. The device
/// actor's.
///
/// A carve-out begins as one range in a heap that no stream has, the store. It moves from there
/// into a partition of each heap that its budget allocates from. So its blocks follow their
/// streams' rules for reuse, and callers get them by the shortcut. Once `settle` has returned true,
/// each carve-out holds its size, or it is short and the heaps have nothing to spare.
class carve_outs {
public:
  carve_outs(device_state& device, heap_set& memory) noexcept
      : account_(device.account(memory.kind())), memory_(memory) {}

  void set_size(const budget_state& owner, std::size_t bytes) noexcept;

  /// Its free memory goes at the next `settle`, and its blocks as they are dropped.
  void end(const budget_state& owner) noexcept;

  /// Whether that budget, which may be null, has one.
  [[nodiscard]] bool has(const budget_state* owner) const noexcept {
    return owner != nullptr && entries_.contains(owner->carve_out.get());
  }

  /// The heap to take a buffer from that is asked of `shared` and charged to `budget`.
  shared_heap& heap_for_buffer(shared_heap& shared, const budget_state* budget, std::size_t bytes);

  /// A block from the carve-out of `charged`, if it has one. Where the budget's own blocks have
  /// left no hole that fits, it takes other memory, if need be in exchange for the holes.
  /// `taken_bytes` are the blocks that the same request has been given so far.
  heap_set::attempt allocate(charge_target charged, shared_heap& shared,
                             const heap_set::request& wanted, std::size_t taken_bytes = 0);

  /// A range that would let a reservation grow by `more_bytes`, as a block. If one can be had, it
  /// has room for the unspent bytes too. For a reservation that has none in use, only that will do.
  heap_set::attempt take_range(budget_state& reservation, std::size_t more_bytes, thread_id asker);

  /// Adds what that gave to the reservation's carve-out.
  void add_range(const budget_state& reservation, block& range) noexcept;

  /// Brings those that have changed to their sizes. False if it must be called again when a
  /// borrowed heap is back.
  bool settle();

  /// Has each guaranteed share take its free memory anew, which may then lie on fewer pages.
  /// Returns false as `settle` does.
  bool repack_shares();

  /// Has the next `settle` try again to fill those that are short.
  void memory_changed() noexcept;

  [[nodiscard]] bool is_settled() const noexcept { return changed_.empty(); }
  [[nodiscard]] bool is_short() const noexcept { return !short_.empty() || !awaiting_.empty(); }

  /// What those that are short will take before anyone else gets more.
  [[nodiscard]] std::size_t missing_bytes() const noexcept;

  /// Whether any block on the device has been dropped and is not back in its heap yet.
  [[nodiscard]] bool is_any_on_its_way() const noexcept;

  /// Whether one has taken a block in place of free memory of its own, since the last call.
  bool take_swap() noexcept { return std::exchange(swapped_, false); }

  /// Whether the driver is what has kept one short, since the last call.
  bool take_driver_refusal() noexcept { return std::exchange(driver_refused_, false); }

private:
  struct entry {
    std::shared_ptr<carve_out> whole;
    std::shared_ptr<carve_out> parent; ///< Of a reservation's budget.
    std::size_t size_bytes = 0;
    std::vector<shared_heap*> heaps{}; ///< Those where it has a partition.
    bool ended = false;

    /// The block that it has given segments up for, which the reaper must free first. It gets that
    /// much in one piece then, or else the next exchange for that size fails, and so it ends.
    std::size_t awaited_bytes = 0;
    std::size_t refused_bytes = 0;
  };

  struct part {
    heap& in;
    partition& own;
  };

  entry* find(const carve_out* whole) noexcept;
  shared_heap& store() noexcept;
  bool recall(const entry& of);

  /// @pre Here and below, the heaps are recalled.
  part open(entry& of, shared_heap& shared) noexcept;
  static part part_of(const entry& of, shared_heap& shared) noexcept;
  static std::size_t free_bytes(const entry& of) noexcept;
  static std::size_t move_idle(part from, part to, idle_search search,
                               const heap::picker& pick = nullptr);
  static void gather(const entry& of, part to);
  void note_change(entry& changed) noexcept;

  // In carve_outs_allocation.cpp.

  block* allocate_inside(entry& own, shared_heap& shared, std::size_t bytes);
  heap_set::attempt allocate_outside(shared_heap& shared, const heap_set::request& wanted);
  heap_set::attempt exchange(entry& own, std::size_t bytes, const entry* lender, shortage refusal,
                             const std::function<heap_set::attempt()>& try_again);
  bool would_make_room(const std::vector<heap*>& heaps, std::initializer_list<const entry*> offered,
                       std::size_t bytes);
  static bool is_returning(const entry& own, charge_target charged, const shared_heap& to,
                           std::size_t taken_bytes);

  // In carve_outs.cpp.

  void release_all(entry& own) noexcept;
  void trim(entry& own);
  std::optional<bool> trim_oversized();
  void dissolve(entry& own);
  bool refill(entry& own);
  bool try_add(entry& own, std::size_t bytes);

  memory_account& account_;
  heap_set& memory_;
  shared_heap* store_ = nullptr;
  std::unordered_map<const carve_out*, entry> entries_;
  std::unordered_set<entry*> changed_;
  std::unordered_set<entry*> short_;
  std::unordered_set<entry*> may_have_excess_; // Every guaranteed share's, which callers add to.
  std::unordered_set<entry*> awaiting_;        // Those with `awaited_bytes`.
  bool swapped_ = false;
  bool driver_refused_ = false;
};

} // namespace troupe::detail
