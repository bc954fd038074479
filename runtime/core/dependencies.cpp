#include "runtime/core/dependencies.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {

void check_reach(const stream_state& stream, const block& touched, const device_state* peer) {
  const home& heap = *touched.home;
  if (&heap.device == &stream.device)
    return;
  if (&heap.device.runtime != &stream.device.runtime)
    throw error{errc::invalid_argument, "the buffer belongs to another runtime"};
  if (const place where = heap.device.place_of(heap.kind); !where.on_host() && &heap.device != peer)
    throw error{errc::not_supported,
                fmt::format("a stream on {} cannot access a buffer on {}; copy it across first",
                            to_string(stream.device.where), to_string(where))};
}

void dependencies::add(stamp earlier) {
  if (has_finished(earlier))
    return;
  if (earlier.line == &own_) {
    last_own_ = std::max(last_own_, earlier.number);
    return;
  }
  const auto same_line = std::ranges::find(waits, earlier.line, &stamp::line);
  if (same_line == waits.end())
    waits.push_back(earlier);
  else
    same_line->number = std::max(same_line->number, earlier.number);
}

void dependencies::add(block& touched, access_mode mode) {
  // What such a heap hands out is clear of all that its stream has yet to launch.
  const home& heap = *touched.home;
  if (heap.line != &own_ || heap.rule != reuse_rule::once_issued)
    add({heap.line, touched.ready_after});

  if (heap.pool != nullptr) {
    fence(heap.pool->whole, direct_use::writes, direct_use::reads);
    add_all(heap.pool->whole.other_writes);
  }
  if (writes(mode)) {
    fence(touched, direct_use::reads, direct_use::holds);
    add_all(touched.users);
  } else if (reads(mode)) {
    fence(touched, direct_use::writes, direct_use::reads);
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
  fence(pool.whole, direct_use::reads, direct_use::reads);
  add_all(pool.whole.users);
}

bool dependencies::met(std::uint64_t launched) const noexcept {
  const auto is_followed = [&](stamp other) {
    const std::uint64_t follower = own_.follower_of(other);
    return follower != 0 && follower <= launched;
  };
  return last_own_ <= launched && std::ranges::all_of(waits, is_followed) && !replaces_failure_ &&
         inputs.failure() == nullptr;
}

void dependencies::add_all(const stamp_set& earlier) {
  earlier.for_each([this](stamp each) { add(each); });
}

/// Turns other streams' direct uses, from `least_conflict` up, into users of the block.
void dependencies::fence(block& touched, direct_use least_conflict, direct_use left) {
  touched.direct.for_each([&](timeline& line, direct_use use) {
    if (&line == &own_ || use < least_conflict)
      return;
    const stamp covering{&line, line.stream->fence()};
    touched.users.raise(covering);
    if (use == direct_use::writes)
      touched.other_writes.raise(covering);
    touched.direct.lower(line, use, left); // Last, since another reader may rely on the above.
  });
}

std::vector<stamp> last_uses(const block& touched) {
  std::vector<stamp> commands{{touched.home->line, touched.ready_after}};
  touched.users.for_each([&](stamp user) { commands.push_back(user); });
  touched.direct.for_each([&](timeline& line, direct_use) {
    commands.push_back({&line, line.stream->fence()});
  });
  return commands;
}

} // namespace troupe::detail
