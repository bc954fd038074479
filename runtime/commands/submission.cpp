#include "runtime/commands/submission.hpp"

#include "actors/shared/pinning.hpp"
#include "base/text.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/async_allocation.hpp"
#include "runtime/memory/clearing.hpp"

#include <algorithm>
#include <spdlog/fmt/fmt.h>

namespace troupe::detail {
namespace {

void take_ticket(stream_state& stream, command& work, const command_options& options) {
  if (const error* why = stream.device.lost.get())
    throw *why;
  const std::size_t max_backlog = stream.device.runtime.settings.max_backlog;
  if (!stream.try_number(work, options.past_backlog ? timeline::any_backlog : max_backlog,
                         /*is_barrier=*/options.captures))
    throw error{errc::queue_full,
                fmt::format("a stream on {} already has {} unfinished commands, its max_backlog",
                            to_string(stream.device.where), max_backlog)};
}

std::unique_ptr<task_terms> terms_from(const task_options& given, const device_state& device) {
  const bool charged = budget_on(device, given.budget) != nullptr;
  if (!charged && given.stop == nullptr && given.deadline == instant::max())
    return nullptr;
  return std::make_unique<task_terms>(
      task_terms{given.stop != nullptr ? *given.stop : std::stop_token{}, given.deadline,
                 charged ? handle_access::share_of(*given.budget) : nullptr});
}

void count_other_bytes(page_demand& demand, std::span<const access> accesses) {
  const budget_state* budget = demand.uses().front().block->region().budget.get();
  for (std::size_t index = 0; index < accesses.size(); ++index) {
    const block& own = handle_access::block_of(accesses[index]);
    const auto is_same = [&](const access& each) { return &handle_access::block_of(each) == &own; };
    if (own.purpose != block_purpose::buffer || &own.owner->device != &demand.device ||
        own.owner->kind != memory_kind::main || std::ranges::any_of(accesses.first(index), is_same))
      continue;
    demand.other_bytes += own.memory.size();
    if (budget != nullptr && own.budget.get() == budget)
      demand.other_budget_bytes += own.memory.size();
  }
}

} // namespace

command_ptr prepare_command(stream_state& stream, task_body body, std::span<const access> accesses,
                            const command_options& options) {
  if (capture_on(stream) != nullptr)
    throw error{errc::not_supported, "only tasks, fills and copies within one GPU can be a part of "
                                     "a stream's capture"};
  check_name("a task", options.task.name);
  command_ptr work = make_command(); // Early, since its memory was last in another core's cache.
  timeline& timeline = stream.timeline;
  dependencies needs{timeline};
  needs.add(options.earlier);
  for (const access& each : accesses) {
    block& touched = handle_access::block_of(each);
    check_reach(stream, touched, options.peer);
    needs.add(touched, each.mode(), !options.sets_fast_memory);
    reserve_access(touched, each.mode(), timeline);
    if (touched.purpose == block_purpose::paged)
      add_page_use(*work,
                   {&region_block::of(touched), options.captures ? access_mode::read : each.mode()},
                   options.captures ? page_demand::capture : page_demand::work);
  }
  for (page_demand* each = work->pages.get(); each != nullptr; each = each->on_next_device.get())
    count_other_bytes(*each, accesses);
  if (options.writes != nullptr) {
    needs.add_replay(*options.writes);
    options.writes->whole.users.reserve(&timeline);
    options.writes->whole.writes.reserve(&timeline);
  }
  work->waits = std::move(needs.waits);
  if (!options.captures)
    work->inputs = std::move(needs.inputs);
  work->body = std::move(body);
  work->terms = terms_from(options.task, stream.device);
  if (!options.task.name.empty())
    work->name = options.task.name;
  for (const command_id wait : work->waits)
    timeline.reserve_wait(wait.timeline);
  return work;
}

void number_command(stream_state& stream, command& work, std::span<const access> accesses,
                    const command_options& options) {
  take_ticket(stream, work, options); // Nothing below may throw.
  if (options.captures) {
    for (const access& each : std::exchange(accesses, {})) // Its pins must not outlast a block.
      if (block& pinned = handle_access::block_of(each); pinned.purpose == block_purpose::paged)
        note_users(pinned, {&work.result->command, 1});
  }
  if (work.pages)
    announce_pages(work);
  const command_id position = work.result->command;
  for (const command_id wait : work.waits)
    stream.timeline.note_wait(position.number, wait);
  for (const access& each : accesses)
    note_access_by(handle_access::block_of(each), each.mode(), work.result);
  spread_tenants(stream.device, work.terms ? work.terms->budget.get() : nullptr, accesses);
  if (options.writes != nullptr) {
    options.writes->whole.users.raise(position);
    options.writes->whole.writes.raise(position);
  }
}

mark submit(stream_state& stream, task_body body, std::span<const access> accesses,
            const command_options& options) {
  command_ptr work = prepare_command(stream, std::move(body), accesses, options);
  stream.mail->start_actor();
  mark submitted = handle_access::make_mark(stream.device.runtime, work->result);
  number_command(stream, *work, accesses, options);
  stream.mail->send(std::move(work));
  return submitted;
}

} // namespace troupe::detail
