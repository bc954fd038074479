// The calls that capture work into graphs, and what a capture forbids while it lasts.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

namespace troupe::sim {

capture_mode call::exchange_capture_mode(capture_mode mode) {
  current_device(); // Nothing promises that this call leaves a thread without a context.
  return std::exchange(thread_.mode, mode);
}

void call::begin_capture(void* stream, capture_mode mode) {
  stream_state& origin = working_stream(stream);
  if (origin.handle == legacy_stream())
    refuse("the legacy stream cannot capture", reason::capture_unsupported);
  if (origin.capture)
    origin.capture->violate(fmt::format("stream {} is already capturing", origin.number),
                            reason::illegal_state);
  auto capture = std::make_shared<capture_state>();
  capture->id = ++machine_.last_id;
  capture->mode = mode;
  capture->thread = thread_.id;
  world_.captures.push_back(capture.get());
  enter_capture(origin, std::move(capture));
}

void* call::end_capture(void* stream) {
  current_device();
  const stream_state& origin = live_stream(stream);
  const std::shared_ptr<capture_state> capture = origin.capture;
  if (capture && capture->streams.front() == &origin && world_.device(origin.device).fault)
    close_capture(*capture);
  fail_if_lost(origin.device);
  if (!capture)
    refuse(fmt::format("stream {} is not capturing", origin.number), reason::illegal_state);
  if (capture->streams.front() != &origin)
    capture->violate("the capture began on another stream", reason::capture_unmatched);
  if (capture->mode != capture_mode::relaxed && capture->thread != thread_.id)
    capture->violate("the capture began on another thread", reason::capture_wrong_thread);

  const bool joined = std::ranges::all_of(capture->streams, [&](const stream_state* branch) {
    return origin.captured.covers(branch->last_step);
  });
  close_capture(*capture);
  if (capture->invalidated)
    fail(reason::capture_invalidated);
  if (!joined)
    refuse("a stream in the capture has not rejoined its origin", reason::capture_unjoined);
  void* handle = machine_.next_handle();
  world_.graphs[handle] = {.device = origin.device, .nodes = std::move(capture->nodes)};
  return handle;
}

capture_status call::capture_status_of(void* stream) {
  const stream_state& state = working_stream(stream);
  if (state.handle == legacy_stream() && blocking_capture(state.device) != nullptr)
    fail(reason::capture_implicit); // Asking is allowed, and leaves the capture valid.
  if (!state.capture)
    return capture_status::none;
  return state.capture->invalidated ? capture_status::invalidated : capture_status::active;
}

std::uint64_t call::capture_id_of(void* stream) {
  const stream_state& state = working_stream(stream);
  return state.capture ? state.capture->id : 0;
}

bool call::in_global_capture() const {
  return std::ranges::count(world_.captures, capture_mode::global, &capture_state::mode) > 0;
}

std::size_t call::count_nodes(void* graph) {
  working_device();
  return live_graph(graph, false).nodes.size();
}

void* call::instantiate(void* graph) {
  const int device = working_device();
  graph_state made = live_graph(graph, false);
  if (made.device != device)
    refuse(fmt::format("the graph is on device {}, but device {} is current", made.device, device));
  unsafe_in_capture();
  world_.memory.charge(device, world_.settings.takes.graph_bytes);
  made.executable = true;
  void* handle = machine_.next_handle();
  world_.graphs[handle] = std::move(made);
  return handle;
}

void call::destroy_graph(void* graph, bool executable) {
  give_back([&] {
    const int device = live_graph(graph, executable).device;
    if (executable) {
      unsafe_in_capture();
      world_.memory.refund(device, world_.settings.takes.graph_bytes);
    }
    world_.graphs.erase(graph);
  });
}

void call::unsafe_in_capture() {
  if (thread_.mode == capture_mode::relaxed || fault())
    return;
  bool barred = false;
  for (capture_state* capture : world_.captures) {
    const bool own = capture->thread == thread_.id && capture->mode != capture_mode::relaxed;
    if (own || (capture->mode == capture_mode::global && thread_.mode == capture_mode::global))
      barred = capture->invalidated = true;
  }
  if (barred)
    refuse("this thread's capture mode bars an unsafe call during a capture",
           reason::capture_unsupported);
}

void call::forbid_capture(const stream_state& stream, std::string_view what) {
  if (stream.capture)
    stream.capture->violate(
        fmt::format("stream {} is capturing, which forbids {}", stream.number, what));
}

void call::forbid_capture_on(int device) {
  if (world_.device(device).fault)
    return;
  bool barred = false;
  for (capture_state* capture : world_.captures)
    if (std::ranges::count(capture->streams, device, &stream_state::device) > 0)
      barred = capture->invalidated = true;
  if (barred)
    refuse(fmt::format("it waits for all of device {}, where a stream is capturing", device),
           reason::capture_unsupported);
}

capture_state* call::blocking_capture(int device) {
  for (capture_state* capture : world_.captures)
    for (const stream_state* stream : capture->streams)
      if (stream->device == device && stream->options.blocking)
        return capture;
  return nullptr;
}

void call::enter_capture(stream_state& stream, std::shared_ptr<capture_state> capture) {
  stream.capture = std::move(capture);
  stream.capture->streams.push_back(&stream);
  stream.step_in_capture(); // So that a branch has to rejoin even if it adds no work.

  // A wait that is under way might just as well have begun a moment later.
  if (const auto& waiting = world_.device(stream.device).synchronizing; !waiting.empty()) {
    report(fmt::format("{} is waiting for all of device {}", *waiting.begin(), stream.device));
    stream.capture->invalidated = true;
  }
  if (const auto& waiting = stream.synchronizing; !waiting.empty()) {
    report(fmt::format("{} is waiting for stream {}", *waiting.begin(), stream.number));
    stream.capture->invalidated = true;
  }
}

void call::join_capture(stream_state& stream, const event_state& event) {
  capture_state& capture = *event.capture;
  if (capture.streams.empty()) {
    (stream.capture ? *stream.capture : capture)
        .violate("the event was last recorded in a capture that has ended", reason::captured_event);
  }
  if (stream.handle == legacy_stream())
    capture.violate("the legacy stream cannot join a capture", reason::capture_implicit);
  if (stream.capture && stream.capture != event.capture) {
    stream.capture->invalidated = true;
    capture.violate("the wait would merge two captures", reason::capture_merge);
  }
  if (!stream.capture)
    enter_capture(stream, event.capture);
  stream.captured.join(event.recorded->clock);
}

void call::close_capture(capture_state& capture) {
  std::erase(world_.captures, &capture);
  for (stream_state* stream : std::exchange(capture.streams, {})) {
    stream->captured = {};
    stream->capture.reset();
  }
}

graph_state& call::live_graph(void* handle, bool executable) {
  const auto found = world_.graphs.find(handle);
  if (found == world_.graphs.end() || found->second.executable != executable)
    refuse(fmt::format("the {} is destroyed or was never created",
                       executable ? "executable graph" : "graph"));
  return found->second;
}

} // namespace troupe::sim
