#pragma once

#include "actors/shared/runtime_state.hpp"

#include <memory>
#include <vector>

namespace troupe::detail {

/// Completes when `commands` have finished, with the error that `verdict` holds by then, if any.
future<void> after(runtime_state& runtime, std::vector<command_id> commands,
                   std::shared_ptr<const first_error> verdict);

/// A command's error, as a verdict. Null if `result` is.
inline std::shared_ptr<const first_error> verdict_of(const std::shared_ptr<const outcome>& result) {
  return {result, result ? &result->failure : nullptr};
}

/// The loss of a device, as a verdict.
inline std::shared_ptr<const first_error> verdict_of(device_state& device) {
  return {device.runtime.shared_from_this(), &device.lost};
}

} // namespace troupe::detail
