#include "actors/shared/runtime_state.hpp"

namespace troupe::detail {

void runtime_state::outlive_orphans(bool all_counted) noexcept {
  for_orphans_ = shared_from_this();
  if (all_counted)
    forget_orphans(still_counting);
}

void runtime_state::forget_orphans(std::uint64_t count) noexcept {
  if (orphans_.fetch_sub(count) == count) {
    const auto last_share = std::move(for_orphans_);
  }
}

} // namespace troupe::detail
