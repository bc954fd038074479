#pragma once

// The one runtime behind troupe.h, for a host that must share its limits with that interface.

#include "troupe/runtime.hpp"

namespace troupe::detail {

/// Starts it from the environment, unless it is running. It lasts until `exit`.
TROUPE_API runtime& process_runtime();

/// Starts it with `settings`, or returns false if it is running. Throws as a `runtime` does.
TROUPE_API bool start_process_runtime(const config& settings);

} // namespace troupe::detail
