#include "actors/shared/block_usage.hpp"

#include <cassert>

namespace troupe::detail {

void block_usage::note_drop(const block& dropped) noexcept {
  dropped_at.set(reusable_after(dropped, heap) ? clock->get() : still_busy);
}

std::optional<std::uint64_t> reusable_after(const block& dropped,
                                            const block_owner& heap) noexcept {
  assert(dropped.usage);
  std::uint64_t ready_after = 0;
  bool ordered = true;

  // Nothing can get ahead of what its own stream has launched already.
  const auto follow = [&](command_id work, bool launched) {
    if (has_finished(work))
      return;
    const std::uint64_t follower =
        launched && work.timeline == heap.timeline ? work.number : safe_follower(heap, work);
    ordered = ordered && follower != 0;
    ready_after = std::max(ready_after, follower);
  };

  // The task that allocated a block has no access to keep it by, so is done with it at the drop.
  const command_id born_in = dropped.usage->born_in;
  follow({dropped.owner->timeline, dropped.ready_after},
         dropped.owner->rule == reuse_rule::once_issued);
  dropped.users.for_each([&](command_id user) {
    follow(user, user.timeline == born_in.timeline && user.number == born_in.number);
  });
  return ordered ? std::optional{ready_after} : std::nullopt;
}

} // namespace troupe::detail
