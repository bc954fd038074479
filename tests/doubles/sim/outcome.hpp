#pragma once

#include <string>

namespace troupe::sim {

/// Why a call failed. Each stand-in translates these into its vendor's numbers.
enum class reason {
  none,
  invalid_value,
  invalid_device,
  invalid_handle,
  out_of_memory,
  no_driver,
  no_device,
  not_ready,
  not_permitted,
  not_supported,
  invalid_context,
  illegal_state,
  forked,
  unloading,
  peer_already_enabled,
  capture_unsupported,
  capture_invalidated,
  capture_merge,
  capture_unmatched,
  capture_unjoined,
  capture_isolation,
  capture_implicit,
  captured_event,
  capture_wrong_thread,
  broken,  ///< By `settings::start_error`.
  lost,    ///< By `raise_fault`.
  planned, ///< By `fail_call`.
};

/// What a call came to. Inside the call, a failure travels as an exception of this type.
struct outcome {
  reason why = reason::none;
  int code = 0;         ///< The number that the test chose, for the last three reasons.
  std::string misuse{}; ///< Not empty if the caller is to blame, which makes it a violation.
};

[[noreturn]] inline void fail(reason why, int code = 0) {
  throw outcome{why, code};
}

/// Fails the call and reports `misuse`.
[[noreturn]] inline void refuse(std::string misuse, reason why = reason::invalid_value) {
  throw outcome{why, 0, std::move(misuse)};
}

} // namespace troupe::sim
