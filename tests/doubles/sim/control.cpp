#include "tests/doubles/sim/control.hpp"

#include "tests/doubles/sim/machine.hpp"

#include <array>
#include <stdexcept>
#include <utility>

namespace troupe::sim {
namespace {

/// The machine, locked for as long as this lives.
struct locked {
  sim::machine& machine = machine::instance();
  scheduler::lock held{machine.mutex};
  sim::world& world = *machine.world;
};

stream_state& stream_named(const locked& the, void* handle) {
  if (handle == nullptr || handle == legacy_stream())
    return the.machine.legacy_stream_of(the.machine.this_thread().device().value_or(0));
  const auto found = the.world.stream_handles.find(handle);
  if (found == the.world.stream_handles.end())
    throw std::invalid_argument{"that is not a simulated stream"};
  return *found->second;
}

std::size_t& count_of(library kind, usage& total) {
  const std::array counts{&total.blas_handles, &total.blas_lt_handles, &total.dnn_handles,
                          &total.solver_handles, &total.sparse_handles};
  return *counts.at(static_cast<std::size_t>(kind));
}

} // namespace

void reset(const settings& chosen) {
  locked the;
  the.machine.restart(the.held, chosen);
}

std::uint64_t seed() {
  return locked{}.world.settings.seed;
}

void hold(void* stream) {
  const locked the;
  the.machine.scheduler.set_held(stream_named(the, stream).number, true);
}

void release(void* stream) {
  const locked the;
  const stream_state& named = stream_named(the, stream);
  // A stream that was destroyed while held may have passed its handle on.
  for (const stream_state& each : the.world.streams)
    if (&each == &named || (each.destroyed && each.handle == stream))
      the.machine.scheduler.set_held(each.number, false);
}

void pause() {
  locked{}.machine.scheduler.set_paused(true);
}

void resume() {
  locked{}.machine.scheduler.set_paused(false);
}

void hold_calls(std::string_view function) {
  locked{}.world.function(function).held = true;
}

void release_calls(std::string_view function) {
  const locked the;
  the.world.function(function).held = false;
  the.machine.called.notify_all();
}

std::vector<std::string> take_violations() {
  return std::exchange(locked{}.world.violations, {});
}

void fail_call(std::string_view function, int code, int after) {
  const locked the;
  function_state& state = the.world.function(function);
  std::uint64_t number = state.calls + static_cast<std::uint64_t>(after) + 1;
  while (!state.failures.emplace(number, code).second)
    ++number;
}

void fail_any_call(int code, std::uint64_t after) {
  locked{}.world.ambush = {.countdown = after + 1, .code = code};
}

void throw_from_any_call(std::uint64_t after) {
  locked{}.world.ambush = {.countdown = after + 1};
}

std::optional<failed_call> struck_call() {
  return locked{}.world.ambush.struck;
}

spared_calls::spared_calls() {
  ++locked{}.machine.this_thread().spared;
}

spared_calls::~spared_calls() {
  --locked{}.machine.this_thread().spared;
}

void raise_fault(int device, int code) {
  locked{}.machine.lose(device, code);
}

std::uint64_t calls(std::string_view function) {
  return locked{}.world.function(function).calls;
}

std::uint64_t total_calls() {
  return locked{}.world.total_calls;
}

void await_calls(std::string_view function, std::uint64_t count) {
  locked the;
  the.machine.called.wait(the.held, [&] { return the.world.function(function).calls >= count; });
}

usage in_use(int device) {
  const locked the;
  if (device >= the.world.settings.device_count)
    return {};
  usage total = the.world.memory.in_use(device);
  total.touched = the.world.device(device).touched;
  for (const auto& [handle, stream] : the.world.stream_handles)
    total.streams += stream->device == device && !stream->destroyed ? 1 : 0;
  for (const auto& [handle, event] : the.world.events)
    total.events += event.device == device ? 1 : 0;
  for (const auto& [handle, state] : the.world.libraries)
    count_of(state.kind, total) += state.device == device ? 1 : 0;
  for (const auto& [handle, graph] : the.world.graphs)
    total.graphs += graph.device == device ? 1 : 0;
  return total;
}

holdings held() {
  const locked the;
  holdings total = the.world.memory.held();
  for (const auto& [handle, stream] : the.world.stream_handles)
    total.streams += stream->destroyed ? 0 : 1;
  total.events = the.world.events.size();
  total.graphs = the.world.graphs.size();
  return total;
}

peer_traffic peer_copies() {
  return locked{}.world.peer_copies;
}

void set_context(void* stream, context_kind kind) {
  stream_named(locked{}, stream).options.context = kind;
}

cache_window window_of(void* stream) {
  return stream_named(locked{}, stream).window;
}

cache_state cache_of(int device) {
  return locked{}.world.device(device).cache;
}

void* blas_workspace(void* handle) {
  const locked the;
  const auto found = the.world.libraries.find(handle);
  if (found == the.world.libraries.end() || found->second.kind != library::blas)
    throw std::invalid_argument{"only a live BLAS handle has a workspace"};
  return pointer_to(found->second.workspace.begin);
}

} // namespace troupe::sim
