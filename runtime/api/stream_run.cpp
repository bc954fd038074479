// Work that the host launches from its own threads: run and record.

#include "troupe/stream.hpp"

#include "runtime/commands/inline_task.hpp"
#include "runtime/core/dependencies.hpp"
#include "runtime/core/handle_access.hpp"
#include "runtime/graphs/capture.hpp"
#include "runtime/memory/regions.hpp"

namespace troupe {
namespace {

using detail::handle_access;
using detail::host_use;
using detail::stream_state;

/// Runs `body` as a part of the task that this thread is in already.
mark run_nested(detail::task_state& outer, detail::task_body body,
                std::span<const access> accesses) {
  if (outer.capture != nullptr)
    outer.capture->declare(accesses);
  else if (!accesses.empty())
    throw error{errc::would_block, "a task that has begun cannot wait for further accesses; "
                                   "declare them when it is submitted"};

  const std::size_t outer_temporaries = outer.temporaries.size();
  task own{outer};
  outer.work.inline_bodies.emplace_back(std::move(body))(own);
  outer.temporaries.resize(outer_temporaries);
  return handle_access::make_mark(outer.stream.device.runtime, outer.work.result);
}

void note_launch_under_hold(detail::region_block& touched, access_mode mode) {
  require_hold(touched, "record a launch on");
  if (mode != access_mode::read)
    touched.has_changed.set();
}

void record_accesses(stream_state& stream, std::span<const access> accesses,
                     detail::graph_pool_state* replayed_on) {
  detail::device_state& device = stream.device;
  if (!device.driver->traits().asynchronous)
    throw error{errc::not_supported,
                "record: " + to_string(device.where) + " has no native streams to launch on"};
  if (const error* why = device.lost.get())
    throw *why;
  if (device.memory_closed.is_set())
    throw detail::shut_down_error();

  detail::dependencies needs{stream.timeline};
  for (const access& each : accesses) {
    check_reach(stream, handle_access::block_of(each));
    if (detail::block& touched = handle_access::block_of(each);
        touched.purpose == detail::block_purpose::paged)
      note_launch_under_hold(detail::region_block::of(touched), each.mode());
    needs.add(handle_access::block_of(each), each.mode());
  }
  if (replayed_on != nullptr)
    needs.add_replay(*replayed_on);

  stream.note_host_launches();
  const detail::task_state* running = task_on(stream);
  if (running == nullptr)
    needs.add({&stream.timeline, stream.last_barrier()});
  if (!needs.met(running != nullptr ? running->work.result->command.number
                                    : stream.timeline.issued.value()))
    const detail::inline_task waited{
        stream, accesses, {.writes = replayed_on, .task = {.name = "record"}}};

  for (const access& each : accesses)
    note_host_access(handle_access::block_of(each), each.mode(), stream.timeline);
  if (replayed_on != nullptr)
    replayed_on->whole.host_uses.declare(stream.timeline, host_use::writes);
}

} // namespace

mark stream::run_here(detail::task_body body, std::span<const access> accesses,
                      const task_options& options) const {
  if (detail::task_state* outer = task_on(state()))
    return run_nested(*outer, std::move(body), accesses);
  const stream kept = *this; // `body` may drop the caller's handle.
  detail::inline_task own{state(), accesses, {.task = options}};
  own.run(std::move(body));
  return own.position();
}

void stream::record(const access& declared) const {
  if (detail::open_capture* capture = capture_on(state()))
    capture->declare({&declared, 1});
  else if (detail::open_capture* joined = capture_joined_by(state()))
    joined->declare({&declared, 1});
  else
    record_accesses(state(), {&declared, 1}, nullptr);
}

void stream::record(const graph& replayed) const {
  const detail::graph_state& captured =
      replayable_on(state(), handle_access::state_of(replayed).get());
  if (capture_on(state()) != nullptr)
    throw error{errc::not_supported, "record: a graph cannot be replayed inside a capture"};
  record_accesses(state(), captured.accesses, captured.pool.get());
}

} // namespace troupe
