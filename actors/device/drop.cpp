#include "actors/device/drop.hpp"

#include "actors/device/heap_slot.hpp"
#include "actors/protocol/state.hpp"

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

  const auto pushed = heap.device.dropped.push(dropped);
  if (pushed == return_list::push_result::first)
    heap.device.release.send(blocks_dropped{});
  if (pushed != return_list::push_result::closed)
    return true;

  heap.dropped_bytes -= bytes;
  account.pending_bytes -= bytes;
  --account.pending_blocks;
  dropped.users.clear();
  return false;
}

} // namespace

void drop(block& dropped) noexcept {
  if (!dropped.users.empty()) {
    dropped.writer.reset();
    const bool must_wait = dropped.purpose == block_purpose::work || !settle(dropped);
    if (must_wait && defer(dropped))
      return;
  }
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
  // Nothing runs ahead of a running task, so its own heap need not wait for it to be issued.
  if (freed.from_task && found->home == freed.heap)
    found->ready_after = freed.last_use.number;
  else
    found->users.raise(freed.last_use);
  drop(*found);
}

} // namespace troupe::detail
