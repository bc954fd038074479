#include "runtime/core/dependencies.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {

void check_reach(const stream_state& stream, const block& touched, const device_state* peer) {
  const block_owner& heap = *touched.owner;
  if (&heap.device == &stream.device)
    return;
  if (&heap.device.runtime != &stream.device.runtime)
    throw error{errc::invalid_argument, "the buffer belongs to another runtime"};
  if (const place where = heap.device.place_of(heap.kind); !where.on_host() && &heap.device != peer)
    throw error{errc::not_supported,
                fmt::format("a stream on {} cannot access a buffer on {}; copy it across first",
                            to_string(stream.device.where), to_string(where))};
}

void dependencies::add(command_id earlier) {
  if (has_finished(earlier))
    return;
  if (earlier.timeline == &own_) {
    last_own_ = std::max(last_own_, earlier.number);
    return;
  }
  const auto same_timeline = std::ranges::find(waits, earlier.timeline, &command_id::timeline);
  if (same_timeline == waits.end())
    waits.push_back(earlier);
  else
    same_timeline->number = std::max(same_timeline->number, earlier.number);
}

void dependencies::add(block& touched, access_mode mode) {
  // What such a heap hands out is clear of all that its stream has yet to launch.
  const block_owner& heap = *touched.owner;
  if (heap.timeline != &own_ || heap.rule != reuse_rule::once_issued)
    add({heap.timeline, touched.ready_after});

  if (heap.pool != nullptr) {
    fence(heap.pool->whole, host_use::writes, host_use::reads);
    add_all(heap.pool->whole.other_writes);
  }
  if (writes(mode)) {
    fence(touched, host_use::reads, host_use::holds);
    add_all(touched.users);
  } else if (reads(mode)) {
    fence(touched, host_use::writes, host_use::reads);
    add_all(touched.other_writes);
  }

  if (touched.writer && reads(mode)) {
    add(touched.writer->command);
    // One that has finished well cannot fail any more.
    if (!has_finished(touched.writer->command) || touched.writer->failure.get() != nullptr)
      inputs.add(touched.writer);
  } else if (touched.writer && writes(mode) && touched.writer->failure.get() != nullptr) {
    replaces_failure_ = true;
  }
}

// Other threads may be declaring reads of the pool, so unlike a buffer's writer this leaves them.
void dependencies::add_replay(graph_pool_state& pool) {
  fence(pool.whole, host_use::reads, host_use::reads);
  add_all(pool.whole.users);
}

bool dependencies::met(std::uint64_t launched) const noexcept {
  const auto is_followed = [&](command_id other) {
    const std::uint64_t follower = own_.follower_of(other);
    return follower != 0 && follower <= launched;
  };
  return last_own_ <= launched && std::ranges::all_of(waits, is_followed) && !replaces_failure_ &&
         inputs.failure() == nullptr;
}

void dependencies::add_all(const vector_clock& earlier) {
  earlier.for_each([this](command_id each) { add(each); });
}

/// Turns other streams' host uses, from `least_conflict` up, into users of the block.
void dependencies::fence(block& touched, host_use least_conflict, host_use left) {
  touched.host_uses.for_each([&](timeline& timeline, host_use use) {
    if (&timeline == &own_ || use < least_conflict)
      return;
    const command_id covering{&timeline, timeline.stream->fence()};
    touched.users.raise(covering);
    if (use == host_use::writes)
      touched.other_writes.raise(covering);
    touched.host_uses.lower(timeline, use,
                            left); // Last, since another reader may rely on the above.
  });
}

std::vector<command_id> last_uses(const block& touched) {
  std::vector<command_id> commands;
  const auto add = [&](command_id use) { nofail([&] { commands.push_back(use); }); }; // For drops.
  add({touched.owner->timeline, touched.ready_after});
  touched.users.for_each(add);
  touched.host_uses.for_each([&](timeline& timeline, host_use) {
    add({&timeline, timeline.stream->fence()});
  });
  return commands;
}

} // namespace troupe::detail
