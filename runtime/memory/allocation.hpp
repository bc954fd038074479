#pragma once

#include "actors/shared/runtime_state.hpp"
#include "troupe/buffer.hpp"

#include <cstddef>
#include <optional>

namespace troupe::detail {

/// For an allocation that is charged to `budget`, which may be null. A reservation's is admitted.
inline allocation_options charged_to(budget_state* budget) noexcept {
  return {.admitted = budget != nullptr && budget->is_reservation(), .charged = {budget}};
}

/// The budget of the task that this thread is in, if that runs on `device`. Otherwise null.
budget_state* tasks_budget(const device_state& device) noexcept;

/// For scratch memory that a task needs in order to go on.
allocation_options for_work_of(task_state& task);

/// A cached block, if the heap can be borrowed and nobody is ahead. Otherwise null.
/// One that is charged has yet to be cleared.
block* try_shortcut(shared_heap& heap, std::size_t bytes, const allocation_options& options);

/// A block from `heap`, by the shortcut if that serves and from the device actor otherwise.
block* allocate(shared_heap& heap, std::size_t bytes, const allocation_options& options = {});

/// Makes a buffer of a block from `stream.heap_for_buffers()` or from its scratch heap.
buffer buffer_on(stream_state& stream, block& allocated);

/// For a block that a GPU task has allocated, and so may launch on with no access.
void note_written_by(const task_state& task, block& allocated);

/// A buffer that knows its stream. With no `budget`, it is charged to the running task's.
buffer allocate_buffer(stream_state& stream, std::size_t bytes, budget_state* budget = nullptr);
std::optional<buffer> try_allocate_buffer(stream_state& stream, std::size_t bytes,
                                          budget_state* budget = nullptr);

/// Gives back the idle memory of one stream, or of the whole device if `only` is null.
future<std::size_t> trim(device_state& device, stream_state* only);

} // namespace troupe::detail
