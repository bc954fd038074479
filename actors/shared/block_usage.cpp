#include "actors/shared/block_usage.hpp"

namespace troupe::detail {

void trail::note_drop(const block& dropped) noexcept {
  dropped_at = succession(dropped, heap) ? clock->load() : still_busy;
}

std::optional<std::uint64_t> succession(const block& dropped, const home& heap) noexcept {
  std::uint64_t ready_after = 0;
  bool ordered = true;

  // Nothing can get ahead of what its own stream has launched already.
  const auto follow = [&](stamp work, bool launched) {
    if (has_finished(work))
      return;
    const std::uint64_t follower =
        launched && work.line == heap.line ? work.number : safe_follower(heap, work);
    ordered = ordered && follower != 0;
    ready_after = std::max(ready_after, follower);
  };

  // The task that allocated a block has no access to keep it by, so is through with it at the drop.
  const stamp born_in = dropped.trail->born_in;
  follow({dropped.home->line, dropped.ready_after}, dropped.home->rule == reuse_rule::once_issued);
  dropped.users.for_each([&](stamp user) {
    follow(user, user.line == born_in.line && user.number == born_in.number);
  });
  return ordered ? std::optional{ready_after} : std::nullopt;
}

} // namespace troupe::detail
