#include "actors/shared/drop.hpp"

#include "actors/shared/shared_heap.hpp"
#include "actors/shared/state.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

/// Returns false once the release actor has closed, by which time every command has finished.
bool defer(block& dropped) noexcept {
  block_owner& heap = *dropped.owner;
  memory_account& account = heap.device.account(heap.kind);
  const std::size_t bytes = dropped.memory.size();

  // Once the block is in the list, nothing else makes a shutdown keep the state for us.
  const auto alive = heap.device.runtime.shared_from_this();
  heap.dropped_bytes += bytes;
  account.pending_bytes += bytes;
  ++account.pending_blocks;
  if (dropped.budget)
    dropped.budget->returning_bytes += bytes;

  dropped.pending.store(true, std::memory_order_relaxed);
  alive->record(event::pending_changed{&heap, static_cast<std::ptrdiff_t>(bytes)});

  const auto pushed = heap.device.dropped.push(dropped);
  if (pushed == return_list::push_result::first)
    heap.device.release.send(blocks_dropped{});
  if (pushed != return_list::push_result::closed)
    return true;

  heap.dropped_bytes -= bytes;
  account.pending_bytes -= bytes;
  --account.pending_blocks;
  dropped.forget_users();
  return false;
}

bool is_in_use(const block& dropped) noexcept {
  bool unfinished = false;
  dropped.users.for_each([&](command_id user) { unfinished = unfinished || !has_finished(user); });
  return unfinished;
}

bool taken_by_capture(timeline& timeline, block& dropped) noexcept {
  return timeline.stream->captured.push(dropped) != return_list::push_result::closed;
}

/// Notes work that is on a stream already. Nothing can run ahead of that, so the stream's own heap
/// need not wait for `covering` to be issued. A charge lasts for a block's users, though.
void note_launched(block& dropped, command_id covering) {
  if (dropped.owner->timeline == covering.timeline && !dropped.budget)
    dropped.ready_after = std::max(dropped.ready_after, covering.number);
  else
    dropped.users.raise(covering);
}

} // namespace

bool fence_host_uses(block& dropped) noexcept {
  for (;;) { // Again if the capture ends before it can take the block.
    timeline* capturing = nullptr;
    dropped.host_uses.for_each([&](timeline& timeline, host_use) {
      note_launched(dropped, {&timeline, timeline.stream->fence()});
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
  if (auto* recorder = dropped.owner->recorder)
    recorder->dropped(dropped);
  if (dropped.budget)
    dropped.budget->live_bytes -= dropped.memory.size();
  if (!dropped.users.empty()) {
    dropped.writer.reset();
    const bool must_wait = dropped.purpose == block_purpose::work ||
                           (dropped.budget && is_in_use(dropped)) || !try_make_reusable(dropped);
    if (must_wait && defer(dropped))
      return;
  }
  if (dropped.budget)
    refund(dropped);
  shared_heap::of(*dropped.owner).free(dropped);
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
    note_launched(*found, {&timeline, freed.launched});
    if (!has_finished({&timeline, freed.queued}))
      found->users.raise({&timeline, freed.queued});
    if (taken_by_capture(timeline, *found))
      return;
  }
  drop(*found);
}

} // namespace troupe::detail
