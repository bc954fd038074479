#include "actors/shared/drop.hpp"

#include "actors/shared/shared_heap.hpp"
#include "actors/shared/state.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

/// Returns false once the release actor has closed, by which time every command has finished.
bool defer(block& dropped) noexcept {
  home& heap = *dropped.home;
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
  alive->record(note::pending_changed{&heap, static_cast<std::ptrdiff_t>(bytes)});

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
  dropped.users.for_each([&](stamp user) { unfinished = unfinished || !has_finished(user); });
  return unfinished;
}

bool taken_by_capture(timeline& line, block& dropped) noexcept {
  return line.stream->captured.push(dropped) != return_list::push_result::closed;
}

/// Notes work that is on a stream already. Nothing can run ahead of that, so the stream's own heap
/// need not wait for `covering` to be issued. A charge lasts for a block's users, though.
void note_launched(block& dropped, stamp covering) {
  if (dropped.home->line == covering.line && !dropped.budget)
    dropped.ready_after = std::max(dropped.ready_after, covering.number);
  else
    dropped.users.raise(covering);
}

} // namespace

bool fence_direct_uses(block& dropped) noexcept {
  for (;;) { // Again if the capture ends before it can take the block.
    timeline* capturing = nullptr;
    dropped.direct.for_each([&](timeline& line, direct_use) {
      note_launched(dropped, {&line, line.stream->fence()});
      capturing = line.stream->captured.is_open() ? &line : capturing;
    });
    if (capturing == nullptr)
      break;
    if (taken_by_capture(*capturing, dropped))
      return false;
  }
  dropped.direct.clear();
  return true;
}

void drop(block& dropped) noexcept {
  if (recorder* notes = dropped.home->recorder)
    notes->dropped(dropped);
  if (dropped.budget)
    dropped.budget->live_bytes -= dropped.memory.size();
  if (!dropped.users.empty()) {
    dropped.writer.reset();
    const bool must_wait = dropped.purpose == block_purpose::work ||
                           (dropped.budget && is_in_use(dropped)) || !settle(dropped);
    if (must_wait && defer(dropped))
      return;
  }
  if (dropped.budget)
    refund(dropped);
  heap_slot::of(*dropped.home).free(dropped);
}

void drop_claimed(block* found, const free_pointer& freed) noexcept {
  if (found == nullptr) {
    const device_state& device = freed.heap->device;
    return device.runtime.log.write(
        log_level::error,
        fmt::format("deallocate on {}: {} is not a live allocation of this stream's allocator",
                    to_string(device.where), freed.pointer));
  }

  if (freed.tab)
    freed.tab->take_over_freed(*found);

  // What a capture frees in its own pool is reused in the order of the graph, and waits for
  // nothing.
  if (freed.captured_into == nullptr || found->home->pool != freed.captured_into) {
    timeline& line = *freed.heap->line;
    note_launched(*found, {&line, freed.launched});
    if (!has_finished({&line, freed.queued}))
      found->users.raise({&line, freed.queued});
    if (taken_by_capture(line, *found))
      return;
  }
  drop(*found);
}

} // namespace troupe::detail
