#pragma once

#include "tools/replay/options.hpp"
#include "tools/replay/report.hpp"

namespace replay {

/// Reads the log, searches for its limit if asked to, and replays it. Fills `result` as it goes, so
/// that a run that throws keeps what it had found. A replay that fails is `result.error`.
void run_session(const options& chosen, report& result);

} // namespace replay
