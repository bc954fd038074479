#include "troupe/allocator.hpp"

#include "actors/device/drop.hpp"
#include "actors/device/heap_slot.hpp"
#include "runtime/allocation.hpp"

namespace troupe {

void* allocator::allocate(std::size_t bytes) const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the allocator was moved from"};
  if (bytes == 0)
    return nullptr;
  return detail::allocate(*state_->scratch, bytes, {.purpose = detail::block_purpose::pointer})
      ->memory.begin;
}

void allocator::deallocate(void* pointer) const noexcept {
  if (pointer == nullptr || state_ == nullptr)
    return;

  const detail::task_state* task = detail::running_task;
  const bool from_task = task != nullptr && &task->stream == state_.get();
  detail::stamp last_use{&state_->line, state_->line.submitted()};
  if (from_task) // On the CPU the work so far is done, and on a GPU it is part of this command.
    last_use.number =
        state_->device.driver->traits().asynchronous ? task->result->command.number : 0;

  const detail::free_pointer freed{state_->scratch, pointer, last_use, from_task};
  if (detail::block* found = nullptr; detail::heap_slot::of(*freed.heap).try_claim(pointer, found))
    detail::drop_claimed(found, freed);
  else
    state_->device.actor.send(freed);
}

} // namespace troupe
