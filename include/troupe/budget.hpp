#pragma once

#include "troupe/future.hpp"
#include "troupe/memory_size.hpp"
#include "troupe/options.hpp"
#include "troupe/stats.hpp"

#include <cstddef>
#include <memory>
#include <string>

namespace troupe {

/// Options for `device::make_budget`.
struct budget_options {
  /// Whether memory that another budget wrote is cleared before this one gets it. Turn it off only
  /// for a tenant that may see the others' data. What this one writes is still cleared for them.
  bool clears_memory = true;

  /// Memory that is set aside for this budget until its last handle has gone, and that no other may
  /// take. Requests within it wait behind no other budget's. A share is of the device's limit. What
  /// others hold of it now is set aside as they drop it.
  memory_size guaranteed = 0;
};

/// A named limit on what one tenant holds of a device's memory. All tenants share the cache, but
/// none sees another's bytes in the memory that it gets. A block is charged from its allocation
/// until it is dropped and its work has finished.
///
/// A shared, thread-safe handle, made by `device::make_budget`. It may go before its buffers do.
class TROUPE_API budget {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  budget() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const budget&, const budget&) = default;

  /// The name that errors use for it.
  [[nodiscard]] std::string name() const;

  /// The current statistics. Never waits.
  [[nodiscard]] budget_stats stats() const;

  /// Replaces the limit, and cuts a larger guaranteed share down to it. A percentage is read as by
  /// `device::make_budget`. Live buffers and open reservations stay, and waiting requests that can
  /// no longer fit fail. May wait for the driver. Throws `invalid_argument` for a reservation.
  void set_limit(memory_size limit) const;

  /// Replaces the guaranteed share too. Throws as `device::make_budget` does, and then changes
  /// nothing.
  void set_limit(memory_size limit, memory_size guaranteed) const;

  /// Waits as `stream::async_allocate` does, until this budget has room for `bytes` and the device
  /// can set one range of that size aside. Completes with a reservation: a budget that owns the
  /// range, and whose allocations go ahead of every waiting request. What it has not spent comes
  /// back when its last copy and its tasks have gone. Throws `invalid_argument` if this is a
  /// reservation, or if `options` names a budget.
  [[nodiscard]] future<budget> reserve(std::size_t bytes, const wait_options& options = {}) const;

  /// Changes the size of a reservation. Shrinking is done when this returns, and stops at its live
  /// buffers; what queued work holds of dropped ones follows. Growing waits as `reserve` does, but
  /// ahead of new requests of its priority, which is the reservation's unless `options` gives
  /// another than zero. If it fails, or its future is dropped first, the size stays.
  ///
  /// When every reservation that could make room is itself waiting to grow, the one with the lowest
  /// priority, and then the youngest, fails with `preempted`. The others wait until its owner has
  /// dropped or shrunk it. Throws `invalid_argument` if this is no reservation, or if `options`
  /// names a budget.
  future<void> resize(std::size_t bytes, const wait_options& options = {}) const;

private:
  friend detail::budget_state;
  friend detail::handle_access;

  [[nodiscard]] detail::budget_state& state() const;

  std::shared_ptr<detail::budget_state> state_;
};

/// What `device::pressure` completes with.
struct memory_pressure {
  /// How much would have to be dropped for the request to fit. Where the free memory is fragmented,
  /// or the driver has no more, that is the whole request.
  std::size_t bytes_short = 0;

  /// The request's, or for a reservation the one that made it. Empty if it has none.
  troupe::budget budget{};

  /// Whether that budget is what is full. If not, the device is, and anyone's memory would help.
  bool over_budget = false;
};

} // namespace troupe
