#pragma once

#include "troupe/future.hpp"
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

  /// Waits as `stream::async_allocate` does, until `bytes` can be set aside in this budget and on
  /// the device. Completes with a reservation: a budget of that size, whose allocations go ahead of
  /// every waiting request. What it has not spent comes back when its last copy and its tasks have
  /// gone. Throws `invalid_argument` if this is a reservation, or if `options` names a budget.
  [[nodiscard]] future<budget> reserve(std::size_t bytes, const wait_options& options = {}) const;

private:
  friend detail::handle_access;

  [[nodiscard]] detail::budget_state& state() const;

  std::shared_ptr<detail::budget_state> state_;
};

} // namespace troupe
