#include "actors/shared/block_owner.hpp"

#include "actors/shared/state.hpp"

namespace troupe::detail {
namespace {

/// The last command of the heap's timeline that every new owner of a block is sure to come after.
std::uint64_t horizon(const home& heap) noexcept {
  switch (heap.rule) {
  case reuse_rule::in_stream_order:
    return heap.line->submitted();
  case reuse_rule::once_issued:
    return heap.line->issued.value();
  default:
    return 0;
  }
}

} // namespace

home::home(device_state& device, memory_kind kind, reuse_rule rule, timeline* line) noexcept
    : device(device), kind(kind), rule(rule), line(line), recorder(device.runtime.recorder.get()) {}

void home::notify_owner() noexcept {
  device.actor.send(memory_freed{kind});
}

std::uint64_t safe_follower(const home& heap, stamp work) noexcept {
  if (heap.line == nullptr)
    return 0;
  const std::uint64_t follower = heap.line->follower_of(work);
  return follower <= horizon(heap) ? follower : 0;
}

bool settle(block& dropped) noexcept {
  const home& heap = *dropped.home;
  std::uint64_t ready_after = dropped.ready_after;
  bool ordered = true;
  dropped.users.for_each([&](stamp user) {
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
