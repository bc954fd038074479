#include "tests/doubles/sim/machine.hpp"

#include <pthread.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <sstream>

namespace troupe::sim {
namespace {

constexpr int exit_bad_setting = 64;
constexpr int exit_violations = 70;

std::atomic<machine*> only = nullptr;

/// Set in a forked child, where the parent's machine has no threads and may be locked for good.
std::atomic<bool> inherited = false;

/// Ends the process if the value is no number, since a test would otherwise run on the wrong
/// machine.
std::optional<std::uint64_t> variable(const char* name) {
  const char* value = std::getenv(name);
  const std::string_view text = value != nullptr ? value : "";
  if (text.empty())
    return std::nullopt;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    fmt::print(stderr, "simulated device: {} must be a whole number, not \"{}\"\n", name, text);
    std::_Exit(exit_bad_setting);
  }
  return number;
}

settings settings_from_environment() {
  settings chosen;
  if (const auto count = variable("TROUPE_SIM_DEVICES"))
    chosen.device_count = static_cast<int>(*count);
  if (const auto bytes = variable("TROUPE_SIM_MEMORY"))
    chosen.memory_bytes = *bytes;
  if (const auto wanted = variable("TROUPE_SIM_VIRTUAL_MEMORY"))
    chosen.virtual_memory = *wanted != 0;
  if (const auto wanted = variable("TROUPE_SIM_PEER_ACCESS"))
    chosen.peer_access = *wanted != 0;
  if (const auto wanted = variable("TROUPE_SIM_LENIENT"))
    chosen.lenient = *wanted != 0;
  if (const auto wanted = variable("TROUPE_SIM_REMAPPABLE_GRAPHS"))
    chosen.remappable_graphs = *wanted != 0;
  return chosen;
}

/// The devices that the process sees, by their numbers on the machine. A bad entry ends the list.
std::vector<int> visible_devices(int installed) {
  std::vector<int> visible;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    visible.resize(static_cast<std::size_t>(installed));
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  std::istringstream entries{list};
  for (std::string entry; std::getline(entries, entry, ',');) {
    int number = -1;
    const char* end = entry.data() + entry.size();
    if (std::from_chars(entry.data(), end, number).ptr != end || number < 0 ||
        number >= installed || std::ranges::count(visible, number) > 0)
      break;
    visible.push_back(number);
  }
  return visible;
}

/// Makes the process's machine, or a forked child's from that of its parent.
machine* make_machine(const machine* parent) {
  auto* made = new machine;
  scheduler::lock held{made->mutex};
  if (parent != nullptr) {
    made->parent = parent;
    made->restarts = parent->restarts;
    made->last_handle = parent->last_handle;
  }
  made->restart(held, parent != nullptr ? parent->installed : settings_from_environment());
  made->world->forked = parent != nullptr && (parent->world->initialized || parent->world->forked);
  return made;
}

/// Runs after the program's static destructors, and so sees what they did as well.
[[gnu::destructor]] void fail_on_untaken_violations() {
  if (only == nullptr || inherited)
    return;
  const std::vector<std::string> violations = take_violations();
  if (violations.empty())
    return;
  for (const std::string& violation : violations)
    fmt::print(stderr, "simulated device: {}\n", violation);
  fmt::print(stderr, "simulated device: ran with TROUPE_SIM_SEED={}\n", seed());
  std::fflush(nullptr);
  std::_Exit(exit_violations);
}

} // namespace

std::uint64_t fresh_seed() {
  const auto chosen = variable("TROUPE_SIM_SEED");
  return chosen ? *chosen : std::random_device{}();
}

world::world(const sim::settings& installed) : settings(installed), memory(installed) {
  for (const int number : visible_devices(installed.device_count))
    devices.push_back({number});
  settings.device_count = static_cast<int>(devices.size());
  if (installed.cache.mode == cache_settings::fixed)
    for (device_state& each : devices)
      each.cache.set_aside_bytes = installed.cache.granted_bytes;
}

function_state& world::function(std::string_view name) {
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : functions[std::string{name}];
}

machine& machine::instance() {
  if (only == nullptr || inherited) {
    static std::mutex making;
    const std::lock_guard held{making};
    if (only == nullptr) {
      pthread_atfork(nullptr, nullptr, [] { inherited = true; });
      only = make_machine(nullptr);
    } else if (inherited) {
      only = make_machine(only);
      inherited = false;
    }
  }
  return *only;
}

void machine::restart(scheduler::lock& held, const settings& chosen) {
  scheduler.restart(held, chosen.seed, chosen.serial_host_functions);
  installed = chosen;
  world.emplace(chosen);
  ++restarts;
}

thread_state& machine::this_thread() {
  thread_local thread_state state;
  if (state.restarts != restarts)
    state = {.restarts = restarts, .id = ++last_id};
  return state;
}

stream_state& machine::add_stream(void* handle, int device) {
  return world->streams.emplace_back(stream_state{
      .number = scheduler.add_stream(), .id = ++last_id, .handle = handle, .device = device});
}

stream_state& machine::legacy_stream_of(int device) {
  stream_state*& stream = world->device(device).legacy;
  if (stream == nullptr)
    stream = &add_stream(legacy_stream(), device);
  return *stream;
}

void machine::lose(int device, int code) {
  std::optional<int>& fault = world->device(device).fault;
  fault = fault.value_or(code);
  for (const stream_state& stream : world->streams) {
    if (stream.device != device)
      continue;
    scheduler.abandon(stream.number);
    // Work that will never run can no longer conflict with anything.
    world->hazards.observe(scheduler.tail(stream.number));
  }
}

} // namespace troupe::sim
