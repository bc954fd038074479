#include "actors/shared/block_owner.hpp"

namespace troupe::detail {
namespace {

/// The last command of the heap's timeline that every new owner of a block is sure to come after.
std::uint64_t horizon(const block_owner& heap) noexcept {
  switch (heap.rule) {
  case reuse_rule::in_stream_order:
    return heap.timeline->submitted();
  case reuse_rule::once_issued:
    return heap.timeline->issued.value();
  default:
    return 0;
  }
}

} // namespace

std::uint64_t safe_follower(const block_owner& heap, command_id work) noexcept {
  if (heap.timeline == nullptr)
    return 0;
  const std::uint64_t follower = heap.timeline->follower_of(work);
  return follower <= horizon(heap) ? follower : 0;
}

bool try_make_reusable(block& dropped) noexcept {
  const block_owner& heap = *dropped.owner;
  std::uint64_t ready_after = dropped.ready_after;
  bool ordered = true;
  dropped.users.for_each([&](command_id user) {
    if (has_finished(user) || dropped.memory.empty())
      return;
    const std::uint64_t follower = safe_follower(heap, user);
    ordered = ordered && follower != 0;
    ready_after = std::max(ready_after, follower);
  });
  if (ordered) {
    dropped.ready_after = ready_after;
    dropped.forget_users();
  }
  return ordered;
}

} // namespace troupe::detail
