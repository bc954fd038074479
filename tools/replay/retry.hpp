#pragma once

#include "troupe/device.hpp"
#include "troupe/error.hpp"

namespace replay {

/// Calls `attempt`. If queued work is in its way, lets that work finish and calls it once more.
/// troupe never waits on a caller's behalf, and a replay runs far ahead of the device.
template <class Attempt>
auto retry_when_idle(const troupe::device& device, Attempt attempt) {
  try {
    return attempt();
  } catch (const troupe::error& refusal) {
    if (refusal.code() != troupe::errc::would_block && refusal.code() != troupe::errc::queue_full)
      throw;
  }
  device.sync().get();
  device.drain().get();
  return attempt();
}

} // namespace replay
