#include "actors/order/host_uses.hpp"

#include "actors/shared/state.hpp"

namespace troupe::detail {

std::uint64_t host_uses::number_of(const timeline& timeline, host_use use) noexcept {
  return timeline.stream->generation() * generation_step + static_cast<std::uint64_t>(use);
}

} // namespace troupe::detail
