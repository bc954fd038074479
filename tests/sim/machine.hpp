#pragma once

// The state that `call` and the functions of control.hpp share. Private to the simulator.

#include "tests/sim/contents.hpp"
#include "tests/sim/control.hpp"
#include "tests/sim/hazards.hpp"
#include "tests/sim/memory.hpp"
#include "tests/sim/scheduler.hpp"

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace troupe::sim {

struct device_state {
  bool touched = false;
  std::optional<int> fault;
};

struct stream_state {
  std::size_t number = 0; ///< The scheduler's name for it, which reports use too.
  int device = 0;
  bool destroyed = false;
  vector_clock clock{}; ///< What its next operation comes after, beyond what the host has seen.
};

/// A stream's work up to some moment, and all that this work comes after.
struct snapshot {
  tick finish;
  vector_clock clock;
};

struct event_state {
  int device = 0;
  std::optional<snapshot> recorded{};
};

struct blas_state {
  int device = 0;
  void* stream = nullptr;
};

struct function_state {
  std::uint64_t calls = 0;
  std::map<std::uint64_t, int> failures; ///< Codes, by the number of the call that is to fail.
};

/// All that `reset` drops.
struct world {
  explicit world(const sim::settings& chosen)
      : settings(chosen), devices(static_cast<std::size_t>(chosen.device_count)), memory(chosen) {}

  device_state& device(int index) { return devices.at(static_cast<std::size_t>(index)); }
  function_state& function(std::string_view name);

  sim::settings settings;
  std::vector<device_state> devices;
  sim::memory memory;
  sim::contents contents;
  sim::hazards hazards;
  std::map<void*, stream_state> streams; ///< Destroyed ones stay, since their work goes on.
  std::map<void*, event_state> events;
  std::map<void*, blas_state> blas_handles;
  std::map<std::string, function_state, std::less<>> functions;
  std::vector<std::string> violations;
};

/// The process's one simulated machine. `mutex` guards the rest.
struct machine {
  /// Never destroyed, because programs call their driver from static destructors.
  static machine& instance();

  void restart(scheduler::lock& held, const settings& chosen);

  /// A value for a new handle, which no other has had, even before a restart.
  void* next_handle() { return pointer_to(last_handle += 16); }

  std::mutex mutex;
  std::condition_variable called;
  sim::scheduler scheduler{mutex};
  std::optional<sim::world> world;
  std::uint64_t restarts = 0;
  address last_handle = first_device_address / 2;
};

} // namespace troupe::sim
