#pragma once

#include "troupe/troupe.h"

#include <exception>

namespace troupe::detail {

/// Keeps the message for `troupe_last_error`, and gives the status that stands for it.
troupe_status note_failure(const std::exception& why) noexcept;

/// Runs the body of a C function, which must let no exception out.
template <class Fn>
troupe_status guarded(Fn call) noexcept {
  try {
    call();
    return TROUPE_OK;
  } catch (const std::exception& why) {
    return note_failure(why);
  }
}

} // namespace troupe::detail
