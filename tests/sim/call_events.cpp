// The calls on events. Each works on a copy of the event's snapshot, so the event may be recorded
// again or destroyed while something still waits for it.

#include "tests/sim/call.hpp"
#include "tests/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {

void* call::create_event() {
  const int device = working_device();
  void* handle = machine_.next_handle();
  world_.events[handle] = {device};
  return handle;
}

void call::destroy_event(void* event) {
  give_back([&] {
    live_event(event);
    world_.events.erase(event);
  });
}

void call::record(void* event, void* stream) {
  const stream_state& source = working_stream(stream);
  event_state& state = live_event(event);
  if (state.device != source.device)
    refuse(fmt::format("the event is on device {}, but stream {} is on device {}", state.device,
                       source.number, source.device),
           reason::invalid_handle);
  // It takes a turn of its own, so an event on a held stream is pending even if that was idle.
  machine_.scheduler.push(source.number, {});
  state.recorded = work_so_far(source);
}

void call::order_after(void* stream, void* event) {
  stream_state& follower = working_stream(stream);
  if (const auto work = recorded_work(event)) {
    machine_.scheduler.push(follower.number, {.after = work->finish});
    follower.clock.join(work->clock);
    follower.clock.subtract(world_.hazards.host()); // Keeps clocks small as streams come and go.
  }
}

void call::synchronize_event(void* event) {
  if (const auto work = recorded_work(event)) {
    const int device = live_event(event).device;
    await(*work);
    fail_if_lost(device);
  }
}

void call::query_event(void* event) {
  if (const auto work = recorded_work(event)) {
    if (!machine_.scheduler.reached(work->finish))
      fail(reason::not_ready);
    world_.hazards.observe(work->clock);
  }
}

event_state& call::live_event(void* handle) {
  const auto found = world_.events.find(handle);
  if (found == world_.events.end())
    refuse("the event is destroyed or was never created", reason::invalid_handle);
  return found->second;
}

std::optional<snapshot> call::recorded_work(void* event) {
  working_device();
  const event_state& state = live_event(event);
  fail_if_lost(state.device);
  if (!state.recorded)
    report("the event was never recorded"); // A driver calls it complete, and so hides the mistake.
  return state.recorded;
}

} // namespace troupe::sim
