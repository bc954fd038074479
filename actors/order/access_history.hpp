#pragma once

#include "actors/order/command_id.hpp"
#include "actors/order/host_uses.hpp"

namespace troupe::detail {

/// The work that has been declared on some memory, from which later accesses learn what to wait
/// for. A write waits for all `users`, a read for the `writes` and `uses`, and a use for the
/// `writes` and `reads`. Thread-safe, except where a member says otherwise.
struct access_history {
  /// For a write that comes after them all. @pre No other access is being submitted.
  void forget_numbers() noexcept {
    for (vector_clock* each : {&users, &writes, &reads, &uses})
      each->forget_numbers();
  }

  /// @pre No other thread uses it.
  void forget_users() noexcept {
    for (vector_clock* each : {&users, &writes, &reads, &uses})
      each->clear();
  }

  vector_clock users; ///< At least as late as each of the three below, on every timeline.
  detail::host_uses host_uses;
  vector_clock writes;
  vector_clock reads;
  vector_clock uses;
};

} // namespace troupe::detail
