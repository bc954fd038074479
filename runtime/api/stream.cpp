#include "troupe/stream.hpp"

#include "runtime/commands/submission.hpp"
#include "runtime/core/completion.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/allocation.hpp"
#include "runtime/memory/async_allocation.hpp"

namespace troupe {
namespace {

using detail::handle_access;

void when_writable(stream on, detail::promise<void> answer) {
  detail::stream_state& own = handle_access::state_of(on);
  if (const error* why = own.device.lost.get())
    return answer.fail(*why);
  if (own.timeline.is_closed())
    return answer.fail(detail::nofail(detail::shut_down_error));

  const std::uint64_t finished = own.timeline.finished.value();
  const std::uint64_t backlog = own.timeline.submitted() - finished;
  if (backlog == 0 || (backlog < own.device.runtime.settings.max_backlog &&
                       own.staged_bytes() < own.device.max_staged_bytes))
    return answer.succeed();
  const auto answered = answer.answered();
  auto again = [on = std::move(on), answer = std::move(answer)]() mutable {
    when_writable(std::move(on), std::move(answer));
  };
  own.timeline.finished.when(finished + 1, std::move(again), answered);
}

} // namespace

device stream::device() const {
  return handle_access::make_device(state().device);
}

void* stream::native() const {
  return state().facts.native;
}

stream_stats stream::stats() const {
  const detail::stream_state& own = state();
  const std::uint64_t finished =
      own.timeline.finished.value(); // First, so that it is not the greater.
  return {.users = own.handle_count(),
          .resources = own.published.resources.get(),
          .workspace_bytes = own.published.workspace_bytes.get(),
          .unfinished_commands = own.timeline.submitted() - finished,
          .staged_bytes = own.staged_bytes(),
          .fast_bytes = own.published.fast_bytes.get()};
}

[[gnu::flatten]] buffer stream::allocate(std::size_t bytes) const {
  return allocate_buffer(state(), bytes);
}

std::optional<buffer> stream::try_allocate(std::size_t bytes) const {
  return try_allocate_buffer(state(), bytes);
}

buffer stream::allocate(std::size_t bytes, const budget& charged) const {
  return allocate_buffer(state(), bytes, budget_on(state().device, &charged));
}

std::optional<buffer> stream::try_allocate(std::size_t bytes, const budget& charged) const {
  return try_allocate_buffer(state(), bytes, budget_on(state().device, &charged));
}

allocator stream::allocator() const {
  return troupe::allocator{{state_, &state()}};
}

future<std::size_t> stream::trim() const {
  return detail::trim(state().device, &state());
}

mark stream::wait(const mark& earlier) const {
  const detail::outcome* result = handle_access::outcome_of(earlier).get();
  if (result != nullptr && handle_access::runtime_of(earlier) != &state().device.runtime)
    throw error{errc::invalid_argument, "the mark belongs to another runtime"};
  return detail::submit(state(), {}, {},
                        {.earlier = result != nullptr ? result->command : detail::command_id{},
                         .task = {.name = "wait"}});
}

future<void> stream::sync() const {
  detail::stream_state& own = state();
  return after(own.device.runtime, {own.work_so_far()}, verdict_of(own));
}

future<void> stream::writable() const {
  auto [answer, room] = state().device.runtime.make_promise<void>();
  when_writable(*this, std::move(answer));
  return std::move(room);
}

detail::stream_state& stream::state() const {
  if (state_ == nullptr)
    throw error{errc::invalid_argument, "the stream handle is empty"};
  state_->device.runtime.check_process();
  return *state_;
}

mark stream::enqueue(detail::task_body body, std::span<const access> accesses,
                     const task_options& options) const {
  if (capture_on(state()) != nullptr)
    return run_here(std::move(body), accesses, options);
  return detail::submit(state(), std::move(body), accesses, {.task = options});
}

} // namespace troupe
