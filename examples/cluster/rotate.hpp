#pragma once

#include "troupe/caf/options.hpp"

namespace cluster {

inline constexpr unsigned max_wait_ms = 3'600'000;

/// The task "rotate", which needs no kernel and so runs on any device. Its argument is "BYTES MS".
/// It holds its stream for MS milliseconds, then copies its first buffer to its second, with the
/// first BYTES moved to the end.
troupe::mark rotate(const troupe::task_call& call);

} // namespace cluster
