#include "runtime/core/handle_access.hpp"

#include "runtime/core/device_guard.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// Whether a fence would be issued without waiting for anything but the driver.
bool is_idle(stream_state& stream) noexcept {
  const detail::timeline& timeline = stream.timeline;
  if (stream.device.driver->events() == nullptr || stream.is_transient() ||
      !timeline.issued.reached(stream.last_work()) ||
      timeline.submitted() + 1 >= timeline.finished.value() + event_ring::capacity)
    return false;
  try {
    const device_guard here{stream.device};
    return !stream.is_capturing();
  } catch (const error&) {
    return false;
  }
}

} // namespace

void release_handle(stream_state& stream) noexcept {
  if (stream.device.runtime.is_inherited())
    return;
  const bool waits = !stream.owned && stream.handle_count() <= 1 + stream.loan_count() &&
                     !must_not_wait() && is_idle(stream);
  const auto mail = waits ? stream.mail : nullptr;
  const std::uint64_t last = stream.release();
  if (!waits || !stream.timeline.issued.reached(std::min(stream.last_work(), last)))
    return;
  mail->wake(); // Its last command may be parked at a bound that no longer holds.
  stream.issuer.offer_fence();
  await(stream.timeline.issued, last);
}

} // namespace troupe::detail
