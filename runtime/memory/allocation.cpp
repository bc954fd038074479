#include "runtime/memory/allocation.hpp"

#include "actors/shared/pinning.hpp"
#include "actors/shared/shared_heap.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/clearing.hpp"

namespace troupe::detail {
namespace {

/// Sends a request to the device actor, behind whatever the release actor can hand back or refund
/// first, and behind the waiters that are on their way through it.
template <class Request>
void send_after_releases(device_state& device, Request request, bool charged = false) {
  const auto is_quiet = [](const memory_account& account) {
    return !account.has_pending_blocks() && !account.shortcut_is_blocked();
  };
  const bool direct = !charged && is_quiet(device.main_memory) && is_quiet(device.pinned_memory);
  if (direct || this_thread_role == thread_role::release_actor)
    device.actor.send(std::move(request));
  else
    device.release.send(std::move(request));
}

[[gnu::noinline]] block* ask_for_block(shared_heap& heap, std::size_t bytes,
                                       const allocation_options& options) {
  // A task may wait for the reaper, unless the reaper is waiting for the task's capture.
  const bool from_task = running_task != nullptr && !running_task->stream.captured.is_open();
  constexpr std::string_view waiting = "waiting for the device actor";
  const std::uint64_t number = heap.recorder != nullptr ? heap.device.next_request_number() : 0;
  heap.device.runtime.record(event::wait_began{&heap.device, number, bytes}, waiting);
  future<block*> answer = ask<block*>([&](promise<block*> granted) {
    allocate_block request{&heap, bytes, options, from_task, std::move(granted)};
    request.pinned_by_asker = pins_of_running_task(heap.device);
    send_after_releases(heap.device, std::move(request), options.charged.budget != nullptr);
  });
  heap.device.runtime.record(event::wait_ended{&heap.device, number}, waiting);

  // What this task's budget allows it, its stream's earlier tasks may still be holding.
  const error* why = answer.error();
  if (why == nullptr || why->code() != errc::would_block || options.has_waited ||
      options.charged.credit == nullptr)
    return answer.get();
  const command_id own = running_task->work.result->command;
  await(own.timeline->finished, own.number - 1);
  allocation_options again = options;
  again.has_waited = true;
  return ask_for_block(heap, bytes, again);
}

budget_state* budget_of(const task_state& task) noexcept {
  return task.work.terms ? task.work.terms->budget.get() : nullptr;
}

task_credit& credit_of(task_state& task) {
  task_terms& terms = *task.work.terms;
  if (terms.credit)
    return *terms.credit;
  std::vector<std::weak_ptr<task_credit>> same_budget;
  std::erase_if(task.resources.credits, [&](const std::weak_ptr<task_credit>& each) {
    const auto unfinished = each.lock();
    if (unfinished == nullptr || unfinished->close() == 0)
      return true;
    if (unfinished->budget == terms.budget)
      same_budget.push_back(each);
    return false;
  });
  terms.credit =
      std::make_shared<task_credit>(terms.budget->shared_from_this(), std::move(same_budget));
  task.resources.credits.push_back(terms.credit);
  return *terms.credit;
}

/// False, if `or_null` allows that, where clearing would have to wait. Then, or if it throws, it
/// gives the block back.
[[gnu::noinline]] bool clear_or_release(shared_heap& heap, block& allocated,
                                        const allocation_options& options) {
  try {
    clear_for(*options.charged.budget, allocated, heap);
    return true;
  } catch (const std::exception& why) {
    if (options.purpose == block_purpose::pointer)
      heap.device.actor.send(
          free_pointer{.heap = options.freed_through != nullptr ? options.freed_through : &heap,
                       .pointer = allocated.memory.begin});
    else
      allocated.owner->release(allocated);
    const auto* refusal = dynamic_cast<const error*>(&why);
    if (options.or_null && refusal != nullptr && refusal->code() == errc::would_block)
      return false;
    throw;
  }
}

/// Empty if memory is short and `or_null` allows that.
[[gnu::noinline]] buffer make_buffer(stream_state& stream, std::size_t bytes, budget_state* budget,
                                     bool or_null) {
  allocation_options options = charged_to(budget != nullptr ? budget : tasks_budget(stream.device));
  options.or_null = or_null;
  refuse_allocation_outside_pool(stream);

  // A GPU task, like the host on an adopted stream, may launch on the block ahead of the queue.
  const task_state* task = task_on(stream);
  if (task == nullptr || !stream.device.driver->traits().asynchronous) {
    block* allocated = allocate(stream.heap_for_buffers(), bytes, options);
    return allocated != nullptr ? buffer_on(stream, *allocated) : buffer{};
  }

  open_capture* capture = task->capture;
  options.admitted = options.admitted || capture != nullptr;
  block* allocated =
      allocate(capture != nullptr ? capture->heap() : *stream.scratch, bytes, options);
  if (allocated == nullptr)
    return {};
  buffer made = buffer_on(stream, *allocated);
  if (capture != nullptr) {
    allocated->host_uses.clear();
    capture->allocated(*allocated);
  } else {
    note_written_by(*task, *allocated);
  }
  return made;
}

} // namespace

budget_state* tasks_budget(const device_state& device) noexcept {
  const task_state* task = running_task;
  return task != nullptr && &task->stream.device == &device ? budget_of(*task) : nullptr;
}

allocation_options for_work_of(task_state& task) {
  allocation_options options{
      .purpose = block_purpose::work, .admitted = true, .charged = {budget_of(task)}};
  if (options.charged.budget != nullptr && task.stream.device.driver->traits().asynchronous)
    options.charged.credit = &credit_of(task);
  return options;
}

block* try_shortcut(shared_heap& heap, std::size_t bytes, const allocation_options& options) {
  const budget_state* budget = options.charged.budget;
  const bool others_go_first =
      (heap.device.account(heap.kind).shortcut_is_blocked() &&
       (budget == nullptr || !budget->is_entitled_to(block_size_for(bytes)) ||
        heap.device.lost.get() != nullptr)) ||
      (budget != nullptr && budget->waiters.unanswered() != 0);
  if ((others_go_first && (!options.admitted || heap.device.lost.get() != nullptr)) ||
      options.freed_through != nullptr)
    return nullptr;
  shared_heap* shares = budget != nullptr && budget->is_within_share(block_size_for(bytes)) &&
                                options.purpose == block_purpose::buffer
                            ? heap.for_shares.get()
                            : nullptr;
  return (shares != nullptr ? *shares : heap)
      .try_allocate(bytes, options.purpose, options.charged, options.padding);
}

block* allocate(shared_heap& heap, std::size_t bytes, const allocation_options& options) {
  block* allocated = try_shortcut(heap, bytes, options);
  if (allocated == nullptr)
    allocated = ask_for_block(heap, bytes, options);
  if (allocated == nullptr ||
      (options.charged.budget != nullptr && !clear_or_release(heap, *allocated, options)))
    return nullptr;
  if (heap.kind == memory_kind::pinned)
    clear_pinned(*allocated);
  allocated->stream = nullptr;
  return allocated;
}

buffer buffer_on(stream_state& stream, block& allocated) {
  allocated.stream = &stream;
  allocated.stream_generation = stream.generation();
  buffer made = handle_access::make_buffer(allocated);
  if (stream.has_host_launches())
    allocated.host_uses.declare(stream.timeline, host_use::writes);
  return made;
}

void note_written_by(const task_state& task, block& allocated) {
  allocated.users.raise(task.work.result->command);
  allocated.writes.raise(task.work.result->command);
  allocated.writer = task.work.result;
  if (allocated.owner == task.stream.scratch)
    allocated.born_in = task.work.result->command.number;
}

buffer allocate_buffer(stream_state& stream, std::size_t bytes, budget_state* budget) {
  // The usual case, with nothing to work out.
  if (budget == nullptr && running_task == nullptr && !stream.has_host_launches())
    if (block* cached = try_shortcut(*stream.buffers, bytes, {}))
      return buffer_on(stream, *cached);
  return make_buffer(stream, bytes, budget, false);
}

std::optional<buffer> try_allocate_buffer(stream_state& stream, std::size_t bytes,
                                          budget_state* budget) {
  buffer allocated = make_buffer(stream, bytes, budget, true);
  return allocated ? std::optional{std::move(allocated)} : std::nullopt;
}

future<std::size_t> trim(device_state& device, stream_state* only) {
  auto [answer, trimmed] = device.runtime.make_promise<std::size_t>();
  send_after_releases(device, trim_heaps{only, std::move(answer)});
  return std::move(trimmed);
}

} // namespace troupe::detail
