#include "actors/order/host_uses.hpp"

#include "actors/shared/state.hpp"

namespace troupe::detail {

std::uint64_t direct_uses::number_of(const timeline& line, direct_use use) noexcept {
  return line.stream->generation() * generation_step + static_cast<std::uint64_t>(use);
}

} // namespace troupe::detail
