#pragma once

#include "actors/shared/runtime_state.hpp"

#include <string>

// The files that show a user their memory. Each call blocks while it writes, and none waits for
// queued work.

namespace troupe::detail {

/// Gives the runtime a recorder and a folder of its own, if its settings ask for that.
void start_recording(runtime_state& runtime);

/// @pre It has a recorder.
void save_recording(runtime_state& runtime);

void save_snapshot(device_state& device, const std::string& path);

} // namespace troupe::detail
