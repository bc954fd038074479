#include "runtime/commands/submission.hpp"

#include "base/text.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/async_allocation.hpp"
#include "runtime/memory/clearing.hpp"

#include <spdlog/fmt/fmt.h>

#include <limits>

namespace troupe::detail {
namespace {

std::uint64_t take_ticket(stream_state& stream, bool past_backlog) {
  if (const error* why = stream.device.lost.get())
    throw *why;
  const std::size_t max_backlog = stream.device.runtime.settings.max_backlog;
  const timeline::ticket ticket = stream.timeline.take_ticket(
      past_backlog ? std::numeric_limits<std::uint32_t>::max() : max_backlog);
  if (ticket.verdict == timeline::ticket::closed)
    throw shut_down_error();
  if (ticket.verdict == timeline::ticket::full)
    throw error{errc::queue_full,
                fmt::format("a stream on {} already has {} unfinished commands, its max_backlog",
                            to_string(stream.device.where), max_backlog)};
  return ticket.number;
}

std::unique_ptr<task_terms> terms_from(const task_options& given, const device_state& device) {
  const bool charged = budget_on(device, given.budget) != nullptr;
  if (!charged && given.stop == nullptr && given.deadline == instant::max())
    return nullptr;
  return std::make_unique<task_terms>(
      task_terms{given.stop != nullptr ? *given.stop : std::stop_token{}, given.deadline,
                 charged ? handle_access::share_of(*given.budget) : nullptr});
}

} // namespace

mark submit(stream_state& stream, task_body body, std::span<const access> accesses,
            command_options options) {
  if (capture_on(stream) != nullptr)
    throw error{errc::not_supported, "only tasks, fills and copies within one GPU can be a part of "
                                     "a stream's capture"};
  check_name("a task", options.task.name);
  timeline& timeline = stream.timeline;
  dependencies needs{timeline};
  needs.add(options.earlier);
  for (const access& each : accesses) {
    block& touched = handle_access::block_of(each);
    check_reach(stream, touched, options.peer);
    needs.add(touched, each.mode(), !options.sets_fast_memory);
    reserve_access(touched, each.mode(), timeline);
  }
  if (options.writes != nullptr) {
    needs.add_replay(*options.writes);
    options.writes->whole.users.reserve(&timeline);
    options.writes->whole.writes.reserve(&timeline);
  }
  if (options.captures) {
    needs.inputs = {};
    accesses = {};
  }
  command work{std::make_shared<outcome>(), std::move(needs.waits), std::move(needs.inputs),
               std::move(body)};
  work.terms = terms_from(options.task, stream.device);
  work.name = options.task.name;
  for (const command_id wait : work.waits)
    timeline.reserve_wait(wait.timeline);

  // Nothing below may throw: the actor issues in ticket order, and would wait for a lost one
  // forever.
  const command_id position{&timeline, take_ticket(stream, options.past_backlog)};
  work.result->command = position;
  stream.note_work(position.number, /*is_barrier=*/options.captures);
  for (const command_id wait : work.waits)
    timeline.note_wait(position.number, wait);
  for (const access& each : accesses)
    note_access_by(handle_access::block_of(each), each.mode(), work.result);
  spread_tenants(stream.device, work.terms ? work.terms->budget.get() : nullptr, accesses);
  if (options.writes != nullptr) {
    options.writes->whole.users.raise(position);
    options.writes->whole.writes.raise(position);
  }

  stream.device.runtime.record(event::submitted{position}, options.task.name);
  mark submitted = handle_access::make_mark(stream.device.runtime, work.result);
  stream.actor->send(std::move(work));
  return submitted;
}

} // namespace troupe::detail
