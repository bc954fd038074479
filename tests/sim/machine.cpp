#include "tests/sim/machine.hpp"

#include <spdlog/fmt/fmt.h>

#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <random>

namespace troupe::sim {
namespace {

constexpr int exit_bad_setting = 64;
constexpr int exit_violations = 70;

std::atomic<bool> started = false;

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
  return chosen;
}

/// Runs after the program's static destructors, and so sees what they did as well.
[[gnu::destructor]] void fail_on_untaken_violations() {
  if (!started)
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

function_state& world::function(std::string_view name) {
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : functions[std::string{name}];
}

machine& machine::instance() {
  static machine* const only = [] {
    auto* made = new machine;
    scheduler::lock held{made->mutex};
    made->restart(held, settings_from_environment());
    started = true;
    return made;
  }();
  return *only;
}

void machine::restart(scheduler::lock& held, const settings& chosen) {
  scheduler.restart(held, chosen.seed);
  world.emplace(chosen);
  ++restarts;
}

} // namespace troupe::sim
