#pragma once

#include "actors/protocol/waiter.hpp"
#include "actors/shared/budget_state.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace troupe::detail {

/// An open reservation.
struct holder {
  std::shared_ptr<budget_state> reservation;
  std::uint64_t number = 0; ///< Of the request that made it, and so its age.
  std::uint64_t grant = 0;  ///< Its number in the `grant_log`, if it is there.
  std::size_t bytes = 0;
  std::set<std::uint64_t> growths{}; ///< Its requests that are waiting.
  int priority = 0;                  ///< Of the last of those.
  instant waiting_since{};
  bool preempted = false; ///< At its present size.
};

/// Knows which reservations are waiting to grow, and so when none is left that could make room for
/// them. One of no bytes could make none, and does not count. A scope is a budget, or null for the
/// device. Single-threaded.
class holder_table {
public:
  holder& add(const std::shared_ptr<budget_state>& reservation, std::uint64_t number) noexcept;
  [[nodiscard]] holder* find(const budget_state* reservation) noexcept;
  void set_bytes(holder& own, std::size_t bytes) noexcept;

  /// If some of its buffers outlive it, it counts until they are dropped, or until `grace_ends`.
  /// @pre It has no bytes and no growths.
  void remove(holder& own, instant grace_ends) noexcept;

  /// Each does nothing for a request that is no growth of an open reservation.
  void add_growth(const waiter& request) noexcept;
  void remove_growth(const waiter& request) noexcept;

  /// Of the reservations in that scope.
  [[nodiscard]] std::size_t bytes_in(const budget_state* scope) const noexcept;

  /// Whether there are some that could make room in that scope, and all of them are waiting to
  /// grow. A budget that is within its guaranteed share can make none on the device.
  [[nodiscard]] bool all_wait_in(const budget_state* scope) const noexcept;

  /// The budgets where that is so.
  [[nodiscard]] const std::unordered_set<const budget_state*>& stuck_budgets() const noexcept {
    return stuck_;
  }

  /// The reservations of one of those.
  [[nodiscard]] const std::unordered_set<holder*>& waiting_in(const budget_state* budget) const {
    return tenants_.at(budget).waiting;
  }

  /// The one to preempt, and how many are waiting. @pre `all_wait_in(scope)`.
  [[nodiscard]] std::pair<holder*, std::size_t> choose_victim(const budget_state* scope) const;

  /// Until when reservations that have ended in that scope may yet give memory back. Their next
  /// refunds will send `budget_refunded`.
  instant ending_until(const budget_state* scope, instant now) noexcept;

private:
  struct tenant {
    std::size_t bytes = 0;
    std::size_t holders = 0;
    std::unordered_set<holder*> waiting;
  };

  struct ending {
    std::shared_ptr<budget_state> reservation;
    instant grace_ends;
  };

  /// Changes a holder, and keeps the counts right.
  template <class Fn>
  void change(holder& own, Fn edit) noexcept;

  void forget_ended() noexcept;

  std::unordered_map<const budget_state*, holder> holders_;
  std::unordered_map<const budget_state*, tenant> tenants_; // Those with any bytes.
  std::unordered_set<const budget_state*> stuck_;
  std::vector<ending> ending_;
  std::size_t bytes_ = 0;
};

} // namespace troupe::detail
