#pragma once

#include "actors/shared/runtime_state.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace troupe::detail {

/// Fails the future of a wait that has ended, if there is reason to.
using verdict = std::function<void(future_core&)>;

/// Completes when `commands` have finished, as `judge` then says.
future<void> after(runtime_state& runtime, std::vector<command_id> commands, verdict judge);

/// A command's error. Null if `result` is.
verdict verdict_of(const std::shared_ptr<const outcome>& result);

/// The loss of the device, or else the failures that nobody has read.
verdict verdict_of(stream_state& stream);
verdict verdict_of(device_state& device);

} // namespace troupe::detail
