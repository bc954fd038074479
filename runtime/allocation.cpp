#include "runtime/allocation.hpp"

#include "actors/device/heap_slot.hpp"
#include "actors/release/release_actor.hpp"
#include "runtime/handles.hpp"

namespace troupe::detail {
namespace {

/// Sends a request to the device actor, behind whatever the release actor can hand back first.
template <class Request>
void send_after_releases(device_state& device, Request request) {
  const bool pending = device.main_memory.pending_blocks + device.pinned_memory.pending_blocks != 0;
  if (pending && !release_actor::is_this_thread())
    device.release.send(std::move(request));
  else
    device.actor.send(std::move(request));
}

[[gnu::noinline]] block* ask_for_block(home& heap, std::size_t bytes, allocation_options options) {
  future<block*> answer = ask<block*>([&](promise<block*> granted) {
    send_after_releases(heap.device, allocate_block{&heap, bytes, options.purpose,
                                                    running_task != nullptr, std::move(granted)});
  });
  const error* why = answer.error();
  const bool memory_is_short =
      why != nullptr && (why->code() == errc::out_of_memory || why->code() == errc::would_block);
  return options.or_null && memory_is_short ? nullptr : answer.get();
}

} // namespace

block* allocate(home& heap, std::size_t bytes, allocation_options options) {
  block* allocated = heap_slot::of(heap).try_allocate(bytes, options.purpose);
  if (allocated == nullptr)
    allocated = ask_for_block(heap, bytes, options);
  if (allocated != nullptr) {
    allocated->requested_bytes = bytes;
    allocated->stream = nullptr;
  }
  return allocated;
}

buffer allocate_buffer(stream_state& stream, std::size_t bytes, allocation_options options) {
  // A GPU task that allocates on its own stream may launch work on the block, ahead of the queue.
  const task_state* task = running_task;
  const bool runs_ahead =
      task != nullptr && &task->stream == &stream && stream.device.driver->traits().asynchronous;
  block* allocated = allocate(runs_ahead ? *stream.scratch : *stream.buffers, bytes, options);
  if (allocated == nullptr)
    return {};
  if (runs_ahead) {
    allocated->users.raise(task->result->command);
    allocated->writer = task->result;
  }
  allocated->stream = &stream;
  allocated->stream_generation = stream.generation();
  return handles::make_buffer(*allocated);
}

std::optional<buffer> try_allocate_buffer(stream_state& stream, std::size_t bytes) {
  buffer allocated = allocate_buffer(stream, bytes, {.or_null = true});
  return allocated ? std::optional{std::move(allocated)} : std::nullopt;
}

future<std::size_t> trim(device_state& device, stream_state* only) {
  auto [answer, trimmed] = device.runtime.make_promise<std::size_t>();
  send_after_releases(device, trim_heaps{only, std::move(answer)});
  return std::move(trimmed);
}

} // namespace troupe::detail
