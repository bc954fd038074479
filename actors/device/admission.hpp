#pragma once

#include "actors/device/heap_set.hpp"
#include "actors/device/shortage.hpp"
#include "actors/device/wait_queue.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <variant>
#include <vector>

namespace troupe::detail {

/// Decides who gets a heap set's memory, and when. The device actor's.
///
/// The heap set is under pressure while a request waits for it, or while reservations count on
/// memory that is in the cache. Nobody may then help themselves from its heaps, except to spend a
/// reservation.
class admission {
public:
  admission(device_state& device, heap_set& memory);

  /// Answers a request that does not wait in the queue, unless it must be tried again.
  std::optional<heap_set::delay> serve(allocate_block& wanted);

  // Each of these may give `serve_waiters` something to do.

  std::optional<heap_set::delay> serve(change_limit& wanted);
  void add(std::unique_ptr<waiter> newcomer);
  void withdraw(std::uint64_t number) { queue_.remove(number); }
  void memory_changed() noexcept { stuck_.reset(); }
  void refunded(const budget_state* budget) { queue_.resume(budget); }
  void reservation_ended(const std::shared_ptr<budget_state>& reservation) noexcept;
  void alarm_rang(instant set_for) noexcept { alarms_.erase(set_for); }

  /// Serves those whose turn it is, and then times out those whose time is up. Returns false if it
  /// must be called again when a borrowed heap is back.
  bool serve_waiters();

  /// Fails the waiters, and all who come later.
  void close(const error& why);

  /// With caching off, gives back what is idle, and arranges to hear when more is.
  void give_back_unless_caching();

  /// Lends the recalled heaps, unless the heap set is under pressure.
  void lend() noexcept;

  shortage_report& errors() noexcept { return errors_; }

private:
  using blocks = std::vector<block*>;
  using attempt = std::variant<blocks, shortage, error, heap_set::delay>;

  struct demand {
    shared_heap* heap; ///< Null for a reservation.
    std::span<const std::size_t> sizes;
    std::size_t total_bytes;
    charge_target charged;
    thread_id asker = 0;
    bool from_task = false;
    bool on_credit = false; ///< It may be paid for by memory that it will not lie on.
  };

  static std::string title_of(const budget_state& budget);
  static shortage budget_is_full(const budget_state& budget);
  [[nodiscard]] std::string behind(const waiter& head) const;

  [[nodiscard]] std::size_t largest_request() const noexcept;
  [[nodiscard]] std::optional<shortage> never_fits(const demand& wanted) const;
  [[nodiscard]] std::optional<shortage> would_overtake(const budget_state* budget) const;
  [[nodiscard]] std::optional<shortage>
  breaks_promises(std::size_t more_bytes, std::size_t busy_bytes, bool reserved = false) const;
  [[nodiscard]] bool has_room_for_reservations(std::size_t more_bytes) const noexcept;
  [[nodiscard]] bool nothing_will_be_freed() const noexcept;

  attempt take(const demand& wanted);
  attempt take_blocks(const demand& wanted);
  void put_back(const blocks& taken);

  bool serve_in_turn();
  bool watch_memory();
  void grant(waiter& served, const blocks& taken);
  void refuse(const waiter& refused, const shortage& why, const std::string& usage_text);
  void time_out_waiters();
  [[nodiscard]] std::string obstacle_to(const waiter& late) const;

  device_state& device_;
  heap_set& memory_;
  memory_account& account_;
  shortage_report errors_;
  wait_queue queue_;

  std::optional<std::uint64_t>
      stuck_;                         // The next waiter, if nothing has changed since it was tried.
  bool stuck_by_count_ = false;       // No block that a reservation returns can help it.
  std::size_t newcomers_ = 0;         // Waiters that still block the shortcut.
  std::size_t reservation_bytes_ = 0; // Of the open ones, spent or not.
  std::set<std::shared_ptr<budget_state>> reservations_;
  std::unordered_map<const timeline*, std::uint64_t> watched_;
  std::set<instant> alarms_;
  std::optional<error> closed_;
};

} // namespace troupe::detail
