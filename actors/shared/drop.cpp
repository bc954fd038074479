#include "actors/shared/drop.hpp"

#include "actors/shared/charge.hpp"
#include "actors/shared/runtime_state.hpp"
#include "actors/shared/shared_heap.hpp"

#include <spdlog/fmt/fmt.h>

#include <cassert>

namespace troupe::detail {
namespace {

/// Returns false once the release actor has closed, by which time every command has finished.
bool defer(block& dropped) noexcept {
  shared_heap& heap = shared_heap::of(dropped);
  memory_account& account = heap.device.account(heap.kind);
  const std::size_t bytes = dropped.memory.size();

  // Once the block is in the list, nothing else makes a shutdown keep the state for us.
  const auto alive = heap.device.runtime.shared_from_this();
  heap.note_leaving(bytes);
  account.block_deferred(bytes);
  if (dropped.budget)
    dropped.budget->returning_bytes.add(bytes);

  dropped.pending.set();
  alive->record(event::pending_changed{&heap, static_cast<std::ptrdiff_t>(bytes)});

  const auto pushed = heap.device.dropped.push(dropped);
  if (pushed == return_list::push_result::first)
    heap.device.release.send(blocks_dropped{});
  if (pushed != return_list::push_result::closed)
    return true;

  heap.note_staying(bytes);
  account.block_returning(bytes);
  account.block_returned();
  dropped.forget_users();
  return false;
}

bool taken_by_capture(timeline& timeline, block& dropped) noexcept {
  return timeline.stream->captured.push(dropped) != return_list::push_result::closed;
}

/// Notes work that is on a stream already. Nothing can run ahead of that, so the stream's own heap
/// need not wait for `covering`, which may be a fence that is only owed. A charge lasts for a
/// block's users, though.
void note_launched(block& dropped, command_id covering) {
  const bool own = dropped.owner->timeline == covering.timeline && !dropped.budget;
  if (!own || dropped.purpose == block_purpose::planned)
    covering.number = covering.timeline->stream->make_good(covering.number);
  if (own)
    dropped.ready_after = std::max(dropped.ready_after, covering.number);
  else
    dropped.users.raise(covering);
}

/// Whether the program asked to see, or to gather, the return of a block that its stream could
/// reuse at once. That goes for temporaries, and for blocks whose charge outlasts the drop.
bool is_watched(const block& dropped, bool charge_lasts = false) noexcept {
  const config& settings = dropped.owner->device.runtime.settings;
  return (dropped.purpose == block_purpose::work || charge_lasts) &&
         (settings.before_release || settings.release_threshold.bytes_of(max_limit) != 0);
}

/// Its charge must then last just until that command has finished.
bool is_busy_on_another_stream(const block& dropped) noexcept {
  bool found = dropped.owner->timeline == nullptr;
  dropped.users.for_each([&](command_id user) {
    found = found || (user.timeline != dropped.owner->timeline && !has_finished(user));
  });
  return found;
}

/// A task has no access to keep its own block by. So all that it does to one has been launched once
/// it has dropped it, and a temporary is dropped only when it is done.
void note_dropped_by_maker(block& dropped) noexcept {
  const command_id maker{dropped.owner->timeline, std::exchange(dropped.born_in, 0)};
  const bool by_maker = dropped.purpose == block_purpose::work ||
                        (task_on(*maker.timeline->stream) != nullptr &&
                         running_task->work.result->command.number == maker.number);
  if (by_maker && !dropped.budget && !is_watched(dropped) &&
      dropped.users.number_on(maker.timeline) == maker.number) {
    dropped.users.lower(maker, 0);
    note_launched(dropped, maker);
    maker.timeline->stream->last_early_return.raise_to(maker.number);
  }
}

[[gnu::cold]] void record_drop(recorder& recording, const block& doomed) noexcept {
  const block_owner* heap = doomed.owner;
  const stream_state* last_user = nullptr;
  doomed.users.for_each([&](command_id user) {
    if (user.timeline != heap->timeline && &user.timeline->stream->device == &heap->device &&
        !has_finished(user))
      last_user = user.timeline->stream;
  });
  if (!doomed.memory.empty())
    recording.add(event::dropped{heap, doomed.memory.begin, doomed.requested_bytes, last_user});
}

// The device actor hears last, so that by then it can see the memory that the grant has left.
[[gnu::noinline]] void drop_granted(block& dropped) noexcept {
  device_state& device = dropped.owner->device;
  const grant_dropped news{dropped.owner->kind, std::exchange(dropped.grant, 0)};
  const auto alive = device.runtime.shared_from_this();
  drop(dropped);
  device.actor.send(news);
}

} // namespace

bool fence_host_uses(block& dropped) noexcept {
  for (;;) { // Again if the capture ends before it can take the block.
    timeline* capturing = nullptr;
    dropped.host_uses.for_each([&](timeline& timeline, host_use) {
      note_launched(dropped, {&timeline, timeline.stream->owe_fence_briefly()});
      capturing = timeline.stream->captured.is_open() ? &timeline : capturing;
    });
    if (capturing == nullptr)
      break;
    if (taken_by_capture(*capturing, dropped))
      return false;
  }
  dropped.host_uses.clear();
  return true;
}

void drop(block& dropped) noexcept {
  assert(dropped.host_uses.empty());
  if (dropped.grant != 0)
    return drop_granted(dropped);
  if (auto* recorder = shared_heap::of(dropped).recorder)
    record_drop(*recorder, dropped);
  if (dropped.budget)
    dropped.budget->live_bytes.subtract(dropped.memory.size());
  if (!dropped.users.empty()) {
    if (dropped.born_in != 0)
      note_dropped_by_maker(dropped);
    dropped.writer.reset();
    dropped.by_wraps.clear();
    const bool charge_lasts = dropped.budget && !have_finished(dropped.users);
    if (is_watched(dropped, charge_lasts) || (charge_lasts && is_busy_on_another_stream(dropped)) ||
        !try_make_reusable(dropped)) {
      if (defer(dropped))
        return;
    } else if (charge_lasts) {
      dropped.budget->returning_bytes.add(dropped.memory.size());
      refund_when_idle(dropped);
    }
  }
  if (dropped.budget)
    return shared_heap::of(dropped).refund_and_free(dropped);
  shared_heap::of(dropped).free(dropped);
}

void drop_claimed(block* found, const free_pointer& freed) noexcept {
  if (found == nullptr) {
    const device_state& device = freed.heap->device;
    return device.runtime.log.write(
        log_level::error,
        fmt::format("deallocate on {}: {} is not a live allocation of this stream's allocator",
                    to_string(device.where), freed.pointer));
  }

  if (freed.credit)
    freed.credit->take_over_freed(*found);

  // What a capture frees in its own pool is reused in the order of the graph, and waits for
  // nothing.
  if (freed.captured_into == nullptr || found->owner->pool != freed.captured_into) {
    timeline& timeline = *freed.heap->timeline;
    if (freed.launched != 0)
      note_launched(*found, {&timeline, freed.launched});
    if (!has_finished({&timeline, freed.queued}))
      found->users.raise({&timeline, freed.queued});
    if (taken_by_capture(timeline, *found))
      return;
  }
  drop(*found);
}

} // namespace troupe::detail
