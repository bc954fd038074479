#include "tests/sim/control.hpp"

#include "tests/sim/machine.hpp"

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

void set_held(void* stream, bool held) {
  const locked the;
  const auto found = the.world.streams.find(stream);
  if (found == the.world.streams.end())
    throw std::invalid_argument{"only a simulated stream can be held or released"};
  the.machine.scheduler.set_held(found->second.number, held);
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
  set_held(stream, true);
}

void release(void* stream) {
  set_held(stream, false);
}

void pause() {
  locked{}.machine.scheduler.set_paused(true);
}

void resume() {
  locked{}.machine.scheduler.set_paused(false);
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

void raise_fault(int device, int code) {
  const locked the;
  std::optional<int>& fault = the.world.device(device).fault;
  fault = fault.value_or(code);
  for (const auto& [handle, stream] : the.world.streams) {
    if (stream.device != device)
      continue;
    the.machine.scheduler.abandon(stream.number);
    // Work that will never run can no longer conflict with anything.
    the.world.hazards.observe(the.machine.scheduler.tail(stream.number));
  }
}

std::uint64_t calls(std::string_view function) {
  return locked{}.world.function(function).calls;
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
  for (const auto& [handle, stream] : the.world.streams)
    total.streams += stream.device == device && !stream.destroyed ? 1 : 0;
  for (const auto& [handle, event] : the.world.events)
    total.events += event.device == device ? 1 : 0;
  for (const auto& [handle, blas] : the.world.blas_handles)
    total.blas_handles += blas.device == device ? 1 : 0;
  return total;
}

} // namespace troupe::sim
