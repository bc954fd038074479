#include "troupe/allocator.hpp"

#include "actors/shared/drop.hpp"
#include "actors/shared/shared_heap.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/regions.hpp"

namespace troupe {

detail::stream_state& allocator::state() const {
  if (region_ != nullptr)
    throw error{errc::invalid_argument, "a region's allocator has no stream, and this needs one"};
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the allocator was moved from"};
  state_->device.runtime.check_process();
  return *state_;
}

void* allocator::allocate(std::size_t bytes) const {
  if (region_ != nullptr) {
    region_->state->device.runtime.check_process();
    return bytes != 0 ? allocate_pointer_in(*region_, bytes) : nullptr;
  }
  (void)state();
  return bytes != 0 ? allocate_block(bytes).memory.begin : nullptr;
}

detail::block& allocator::allocate_block(std::size_t bytes) const {
  refuse_allocation_outside_pool(*state_);
  detail::task_state* task = task_on(*state_);
  auto options = task != nullptr ? for_work_of(*task) : charged_to(tasks_budget(state_->device));
  options.purpose = detail::block_purpose::pointer;
  detail::shared_heap* heap = state_->scratch;
  if (task != nullptr && task->capture != nullptr)
    options.freed_through = std::exchange(heap, &task->capture->heap());
  return *detail::allocate(*heap, bytes, options);
}

void allocator::deallocate(void* pointer) const noexcept {
  if (pointer != nullptr && region_ != nullptr && !region_->state->device.runtime.is_inherited())
    return deallocate_in(*region_, pointer);
  if (pointer == nullptr || state_ == nullptr || state_->device.runtime.is_inherited())
    return;

  detail::free_pointer freed{.heap = state_->scratch, .pointer = pointer};
  if (const detail::task_state* task = task_on(*state_)) {
    // On the CPU the work so far is done, and on a GPU it is part of this command.
    if (state_->device.driver->traits().asynchronous)
      freed.launched = task->work.result->command.number;
    if (task->capture != nullptr)
      freed.captured_into = &task->capture->pool();
    if (task->work.terms)
      freed.credit = task->work.terms->credit;
  } else {
    freed.queued = state_->last_work();
    if (state_->has_host_launches())
      freed.launched = state_->owe_fence_briefly();
  }

  if (detail::block* found = nullptr; freed.heap->try_claim(pointer, found))
    detail::drop_claimed(found, freed);
  else if (!state_->device.actor.send(std::move(freed)))
    state_->device.loans.take_back_pointer(pointer);
}

} // namespace troupe
