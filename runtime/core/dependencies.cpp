#include "runtime/core/dependencies.hpp"

#include "actors/heap/aliases.hpp"
#include "actors/shared/block_usage.hpp"
#include "runtime/core/writers.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

vector_clock& clock_for(access_history& history, access_mode mode) noexcept {
  if (writes(mode))
    return history.writes;
  return mode == access_mode::read ? history.reads : history.uses;
}

host_use host_use_for(access_mode mode) noexcept {
  if (writes(mode))
    return host_use::writes;
  return mode == access_mode::read ? host_use::reads : host_use::uses;
}

/// It may be a fence that is only owed, and then this takes it.
command_id earlier_owners_work(const block& touched) noexcept {
  timeline* own = touched.owner->timeline;
  return {own, touched.ready_after != 0 ? own->stream->make_good(touched.ready_after) : 0};
}

/// Visits the histories that have work on the block's memory. The blocks in fast memory are kept
/// apart by their region, and so do not wait for each other's.
template <class Fn>
void for_each_awaited(block& touched, Fn visit) {
  for_each_block(touched, visit);
  if (touched.purpose == block_purpose::paged) {
    region_state& region = region_block::of(touched).region();
    return visit(&touched == region.whole ? region.parts : *region.whole);
  }
  if (touched.aliases == nullptr)
    return;
  const auto visit_range = [&](wrapped_range& range) {
    visit(range.own);
    if (!touched.aliases->planned)
      visit(range.planned);
  };
  visit_range(*touched.aliases->range);
  visit(touched.aliases->range->by_later);
  for (const auto& each : touched.aliases->range->earlier)
    visit_range(*each);
}

/// Visits the histories that an access belongs in, with what it counts as in each.
template <class Fn>
void for_each_noted(block& touched, access_mode mode, Fn visit) {
  if (touched.purpose == block_purpose::paged && !region_block::of(touched).is_whole())
    visit(region_block::of(touched).region().parts, mode);
  if (touched.aliases != nullptr && touched.aliases->planned) {
    visit(touched, mode);
    return visit(touched.aliases->range->planned, mode);
  }
  for_each_block(touched, [&](block& each) {
    visit(each, mode);
    if (graph_pool_state* pool = each.owner->pool)
      visit(pool->whole, access_mode::read);
  });
  if (touched.aliases == nullptr)
    return;
  wrapped_range& range = *touched.aliases->range;
  visit(range.own, mode);
  for (const auto& each : range.earlier)
    visit(each->by_later, mode);
}

} // namespace

void reserve_access(block& touched, access_mode mode, timeline& timeline) {
  for_each_noted(touched, mode, [&](access_history& history, access_mode as) {
    history.users.reserve(&timeline);
    clock_for(history, as).reserve(&timeline);
  });
}

void note_access_by(block& touched, access_mode mode, const std::shared_ptr<outcome>& result) {
  if (writes(mode)) {
    // This command comes after them all. But any thread may be asking for the last uses of pages.
    if (touched.purpose != block_purpose::paged && touched.purpose != block_purpose::sparse)
      touched.forget_numbers();
    note_writer(touched, result);
  }
  for_each_noted(touched, mode, [&](access_history& history, access_mode as) {
    history.users.raise(result->command);
    clock_for(history, as).raise(result->command);
  });
  note_access(touched);
}

void note_users(block& touched, std::span<const command_id> users) {
  for_each_noted(touched, access_mode::use, [&](access_history& history, access_mode) {
    for (const command_id each : users)
      if (!has_finished(each))
        history.users.raise(each);
  });
}

void note_host_access(block& touched, access_mode mode, timeline& timeline) {
  for_each_noted(touched, mode, [&](access_history& history, access_mode as) {
    history.host_uses.declare(timeline, host_use_for(as));
  });
  note_access(touched);
}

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

void dependencies::add(block& touched, access_mode mode, bool with_aliases) {
  if (touched.aliases != nullptr &&
      !std::ranges::all_of(touched.aliases->buffers, &aliases::owner::is_live))
    throw error{errc::invalid_argument,
                "cannot access wrapped memory whose own buffer has been dropped"};
  for_each_block(touched, [this](block& each) { add_placement(each); });
  for_each_awaited(touched, [&](access_history& each) {
    if (with_aliases || &each == &touched)
      add_history(each, mode);
  });

  if (touched.purpose == block_purpose::paged) { // The pager knows what has failed.
    needs_command_ = needs_command_ || !region_block::of(touched).looks_ready();
    return;
  }
  for_each_writer(touched, [&](const std::shared_ptr<const outcome>& writer) {
    // One that has finished well cannot fail any more.
    const bool unfinished = !has_finished(writer->command);
    const bool failed = writer->failure.get() != nullptr;
    if (reads(mode) && (unfinished || failed))
      inputs.add(writer);
    else if (writes(mode) && failed)
      needs_command_ = true;
  });
}

// Other threads may be declaring reads of the pool, so unlike a buffer's writer this leaves them.
void dependencies::add_replay(graph_pool_state& pool) {
  fence(pool.whole, host_use::writes, host_use::uses);
  add_all(pool.whole.users);
}

bool dependencies::met(std::uint64_t launched) const noexcept {
  const auto is_followed = [&](command_id other) {
    const std::uint64_t follower = own_.follower_of(other);
    return follower != 0 && follower <= launched;
  };
  return last_own_ <= launched && std::ranges::all_of(waits, is_followed) && !needs_command_ &&
         inputs.failed() == nullptr;
}

void dependencies::add_all(const vector_clock& earlier) {
  earlier.for_each([this](command_id each) { add(each); });
}

void dependencies::add_history(access_history& earlier, access_mode mode) {
  if (writes(mode)) {
    fence(earlier, host_use::writes, host_use::writes);
    return add_all(earlier.users);
  }
  const host_use conflicts = mode == access_mode::read ? host_use::uses : host_use::reads;
  fence(earlier, conflicts, conflicts);
  add_all(earlier.writes);
  add_all(mode == access_mode::read ? earlier.uses : earlier.reads);
}

/// Adds the work of the memory's earlier owners, and the replays of its pool.
void dependencies::add_placement(block& touched) {
  // What such a heap hands out is clear of all that its stream has yet to launch.
  const block_owner& heap = *touched.owner;
  if (heap.timeline != &own_ || heap.rule != reuse_rule::once_issued)
    add(earlier_owners_work(touched));
  if (heap.pool != nullptr)
    add_history(heap.pool->whole, access_mode::read);
}

/// Turns other streams' host uses into commands, if any part of them `conflicts`.
void dependencies::fence(access_history& earlier, host_use conflicts, host_use covered) {
  earlier.host_uses.for_each([&](timeline& timeline, host_use use) {
    if (&timeline == &own_ || !overlap(use, conflicts))
      return;
    const command_id covering{&timeline, timeline.stream->fence()};
    earlier.users.raise(covering);
    if (overlap(use, host_use::reads))
      earlier.reads.raise(covering);
    if (overlap(use, host_use::uses))
      earlier.uses.raise(covering);
    earlier.host_uses.remove(timeline, use, covered); // Last, since others may rely on the above.
  });
}

bool has_unfinished_users(block& touched) {
  bool found = false;
  for_each_awaited(
      touched, [&](const access_history& each) { found = found || !have_finished(each.users); });
  return found;
}

std::vector<command_id> last_host_launches(block& touched) {
  std::vector<command_id> commands;
  for_each_awaited(touched, [&](const access_history& each) {
    each.host_uses.for_each([&](timeline& timeline, host_use) {
      const command_id fence{&timeline, timeline.stream->fence()};
      nofail([&] { commands.push_back(fence); });
    });
  });
  return commands;
}

void note_early_return(const std::vector<command_id>& uses) noexcept {
  for (const command_id each : uses)
    if (each.number != 0)
      each.timeline->stream->last_early_return.raise_to(each.number);
}

std::vector<command_id> last_uses(block& touched) {
  std::vector<command_id> commands = last_host_launches(touched);
  const auto add = [&](command_id use) { nofail([&] { commands.push_back(use); }); }; // For drops.
  add(earlier_owners_work(touched));
  for_each_awaited(touched, [&](const access_history& each) { each.users.for_each(add); });
  return commands;
}

} // namespace troupe::detail
