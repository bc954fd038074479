// The calls on events. Each works on a copy of the event's snapshot, so the event may be recorded
// again or destroyed while something still waits for it.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {

void* call::create_event(bool sleeps) {
  const int device = working_device();
  world_.memory.charge(device, world_.settings.takes.event_bytes);
  void* handle = machine_.next_handle();
  world_.events[handle] = {device, sleeps};
  return handle;
}

void call::destroy_event(void* event) {
  give_back([&] {
    world_.memory.refund(live_event(event).device, world_.settings.takes.event_bytes);
    world_.events.erase(event);
  });
}

void call::record(void* event, void* stream) {
  const stream_state& source = open_stream(stream);
  event_state& state = live_event(event);
  if (state.device != source.device)
    refuse(fmt::format("the event is on device {}, but stream {} is on device {}", state.device,
                       source.number, source.device),
           reason::invalid_handle);
  state.capture = source.capture;
  if (source.capture) {
    state.recorded = {source.last_step, source.captured};
    return;
  }
  // It takes a turn of its own, so an event on a held stream is pending even if that was idle.
  machine_.scheduler.push(source.number, {});
  state.recorded = work_so_far(source);
}

void call::count_pending(void* event, void* stream) {
  stream_state& source = open_stream(stream);
  if (!source.made_by_runtime || source.capture || !live_event(event).sleeps)
    return;
  std::deque<tick>& pending = source.sleeping_events;
  while (!pending.empty() && machine_.scheduler.reached(pending.front()))
    pending.pop_front();
  pending.push_back(live_event(event).recorded->finish);
  if (pending.size() == sleeping_event_depth + 1)
    report("the stream has so many pending events that this blocks, and stalls other threads");
}

void call::order_after(void* stream, void* event, bool external) {
  stream_state& follower = open_stream(stream);
  const event_state& state = working_event(event);
  if (external) {
    if (!follower.capture)
      refuse("only a capture can make an external wait", reason::illegal_state);
    submit(follower, {.external_event = event});
  } else if (state.capture) {
    join_capture(follower, state);
  } else if (const auto earlier = recorded_work(state)) {
    if (follower.capture)
      follower.capture->violate("a capture waits for an event from outside it",
                                reason::capture_isolation);
    follow(follower, *earlier);
  }
}

void call::synchronize_event(void* event) {
  const event_state& state = working_event(event);
  const int device = state.device;
  if (!state.sleeps && on_runtime_thread())
    report("one of the runtime's threads spins on an event that does not let it sleep");
  if (const auto earlier = work_to_observe(state)) {
    const auto waiting = world_.awaited_events.insert(event);
    await(*earlier);
    world_.awaited_events.erase(waiting);
    fail_if_lost(device);
  }
}

void call::query_event(void* event) {
  if (const auto earlier = work_to_observe(working_event(event))) {
    if (!machine_.scheduler.reached(earlier->finish))
      fail(reason::not_ready);
    world_.hazards.observe(earlier->clock);
  }
}

bool call::is_pending(void* event) {
  const event_state& state = live_event(event);
  return state.recorded && !state.capture && !machine_.scheduler.reached(state.recorded->finish);
}

bool call::is_awaited(void* event) const {
  return world_.awaited_events.contains(event);
}

bool call::has_outlived_its_stream(void* event) {
  const event_state& state = live_event(event);
  return state.recorded && world_.streams.at(state.recorded->finish.stream).destroyed;
}

event_state& call::live_event(void* handle) {
  const auto found = world_.events.find(handle);
  if (found == world_.events.end())
    refuse("the event is destroyed or was never created", reason::invalid_handle);
  return found->second;
}

event_state& call::working_event(void* handle) {
  working_device();
  event_state& event = live_event(handle);
  fail_if_lost(event.device);
  return event;
}

std::optional<snapshot> call::recorded_work(const event_state& event) {
  if (!event.recorded && strict())
    report("the event was never recorded"); // A driver calls it complete, and so hides the mistake.
  return event.recorded;
}

std::optional<snapshot> call::work_to_observe(const event_state& event) {
  if (event.capture)
    event.capture->violate("the event was last recorded in a capture", reason::captured_event);
  if (event.recorded)
    forbid_capture(world_.streams.at(event.recorded->finish.stream),
                   "querying or waiting for an event that it recorded earlier");
  unsafe_in_capture();
  return recorded_work(event);
}

} // namespace troupe::sim
