// The calls that make streams and wait for them, and what holds for any operation on one.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

namespace troupe::sim {
namespace {

constexpr address per_thread_stream = 2;

bool is_legacy(const stream_state& stream) {
  return stream.handle == legacy_stream();
}

} // namespace

void* call::create_stream(stream_options options) {
  const int device = working_device();
  world_.memory.charge(device, world_.settings.takes.stream_bytes);
  if (world_.spare_stream_handles.empty())
    world_.spare_stream_handles.push_back(machine_.next_handle());
  stream_state& stream = machine_.add_stream(world_.spare_stream_handles.back(), device);
  world_.spare_stream_handles.pop_back();
  stream.options = options;
  stream.made_by_runtime = on_runtime_thread();
  world_.stream_handles[stream.handle] = &stream;
  return stream.handle;
}

void call::destroy_stream(void* stream) {
  give_back([&] {
    stream_state& state = live_stream(stream);
    if (is_legacy(state))
      refuse("the legacy stream cannot be destroyed", reason::invalid_handle);
    if (const auto capture = state.capture) {
      if (!world_.device(state.device).fault)
        report(fmt::format("stream {} is capturing", state.number));
      capture->invalidated = true;
      if (capture->streams.front() == &state)
        close_capture(*capture);
    }
    world_.memory.refund(state.device, world_.settings.takes.stream_bytes);
    state.destroyed = true;
    world_.spare_stream_handles.push_back(stream);
  });
}

stream_options call::options_of(void* stream) {
  return working_stream(stream).options;
}

stream_identity call::identity_of(void* stream) {
  const stream_state& state = working_stream(stream);
  forbid_capture(state, "asking for its identity");
  return {state.id, state.device};
}

void call::synchronize_stream(void* stream) {
  stream_state& state = working_stream(stream);
  const std::vector<snapshot> all = work_to_observe(state);
  const auto waiting = state.synchronizing.insert(function_);
  for (const snapshot& queued : all)
    await(queued);
  state.synchronizing.erase(waiting);
  fail_if_lost(state.device);
}

void call::query_stream(void* stream) {
  const std::vector<snapshot> all = work_to_observe(working_stream(stream));
  for (const snapshot& queued : all)
    if (!machine_.scheduler.reached(queued.finish))
      fail(reason::not_ready);
  for (const snapshot& queued : all)
    world_.hazards.observe(queued.clock);
}

void call::synchronize_device() {
  const int device = working_device();
  await_devices({device});
  fail_if_lost(device);
}

stream_state& call::live_stream(void* handle) {
  if (address_of(handle) == per_thread_stream)
    refuse("the per-thread stream must not be used", reason::invalid_handle);
  if (handle == nullptr && on_runtime_thread())
    report("the null stream must not be used on the runtime's threads");
  if (handle == nullptr || handle == legacy_stream())
    return machine_.legacy_stream_of(current_device());
  const auto found = world_.stream_handles.find(handle);
  if (found == world_.stream_handles.end() || found->second->destroyed)
    refuse("the stream is destroyed or was never created", reason::invalid_handle);
  return *found->second;
}

stream_state& call::working_stream(void* handle) {
  working_device();
  stream_state& stream = live_stream(handle);
  fail_if_lost(stream.device);
  return stream;
}

stream_state& call::open_stream(void* handle) {
  stream_state& stream = working_stream(handle);
  if (!stream.capture)
    make_room(stream);
  // Asked again, since a capture may have begun during the wait.
  if (!stream.capture) {
    for (const snapshot& earlier : implicit_predecessors(stream)) {
      if (machine_.scheduler.reached(earlier.finish))
        stream.clock.join(earlier.clock);
      else
        follow(stream, earlier);
    }
  } else if (stream.capture->invalidated) {
    fail(reason::capture_invalidated); // What spoiled it has been reported.
  }
  return stream;
}

stream_state& call::launch_stream(void* handle) {
  stream_state& stream = open_stream(handle);
  if (stream.device != current_device())
    refuse(fmt::format("stream {} is on device {}, but device {} is current", stream.number,
                       stream.device, current_device()),
           reason::invalid_handle);
  return stream;
}

void call::make_room(stream_state& stream) {
  std::deque<tick>& unfinished = stream.unfinished;
  const tick tail = machine_.scheduler.tail(stream.number);
  if (unfinished.empty() || unfinished.back().count != tail.count)
    unfinished.push_back(tail);
  while (!unfinished.empty()) {
    if (machine_.scheduler.reached(unfinished.front()))
      unfinished.pop_front();
    else if (unfinished.size() >= queue_depth)
      machine_.scheduler.await(lock_, unfinished.front());
    else
      break;
  }
  fail_if_lost(stream.device);
}

void call::follow(stream_state& stream, const snapshot& earlier) {
  machine_.scheduler.push(stream.number, {.after = earlier.finish});
  stream.clock.join(earlier.clock);
  stream.clock.subtract(world_.hazards.host()); // Keeps clocks small as streams come and go.
}

snapshot call::work_so_far(const stream_state& stream) const {
  return {machine_.scheduler.tail(stream.number), stream.clock};
}

std::vector<snapshot> call::work_on(const std::set<int>& devices) const {
  std::vector<snapshot> queued;
  for (const stream_state& stream : world_.streams)
    if (devices.contains(stream.device))
      queued.push_back(work_so_far(stream));
  return queued;
}

std::vector<snapshot> call::implicit_predecessors(const stream_state& stream) {
  std::vector<snapshot> earlier;
  if (is_legacy(stream)) {
    if (capture_state* capture = blocking_capture(stream.device))
      capture->violate("the legacy stream is used while a blocking stream captures",
                       reason::capture_implicit);
    for (const stream_state& other : world_.streams)
      if (other.device == stream.device && other.options.blocking && &other != &stream)
        earlier.push_back(work_so_far(other));
  } else if (const stream_state* legacy = world_.device(stream.device).legacy) {
    if (stream.options.blocking)
      earlier.push_back(work_so_far(*legacy));
  }
  return earlier;
}

std::vector<snapshot> call::work_to_observe(const stream_state& stream) {
  forbid_capture(stream, "querying it or waiting for it");
  std::vector<snapshot> queued;
  if (is_legacy(stream))
    queued = implicit_predecessors(stream);
  unsafe_in_capture();
  queued.push_back(work_so_far(stream));
  return queued;
}

void call::await(const snapshot& earlier) {
  machine_.scheduler.await(lock_, earlier.finish);
  world_.hazards.observe(earlier.clock);
}

void call::await_devices(const std::set<int>& devices) {
  for (const int device : devices)
    forbid_capture_on(device);
  unsafe_in_capture();

  // Gathered first, since work that is queued during the wait is not waited for.
  const std::vector<snapshot> queued = work_on(devices);
  for (const int device : devices)
    world_.device(device).synchronizing.insert(function_);
  for (const snapshot& earlier : queued)
    await(earlier);
  for (const int device : devices) {
    auto& waiting = world_.device(device).synchronizing;
    waiting.erase(waiting.find(function_));
  }
}

} // namespace troupe::sim
