#pragma once

// How a test steers the simulated devices and inspects them. Every function is thread-safe.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::sim {

/// TROUPE_SIM_SEED if that is set, and otherwise a new random number each time.
std::uint64_t fresh_seed();

/// The simulated machine. A process starts with the variables in capitals laid over the defaults.
struct settings {
  int device_count = 2;                              ///< 0 plays "no GPU". TROUPE_SIM_DEVICES.
  std::size_t memory_bytes = std::size_t{16} << 30U; ///< Of each device. TROUPE_SIM_MEMORY.
  bool virtual_memory = true;                        ///< TROUPE_SIM_VIRTUAL_MEMORY, 0 or 1.
  int driver_version = 13000;                        ///< 0 plays "no driver".
  std::uint64_t seed = fresh_seed();                 ///< Orders the streams. TROUPE_SIM_SEED.
};

/// Starts over: drops all memory, handles, queued work, counters, faults and violations, and each
/// thread's current device and last error. Waits for host functions that are running.
/// @pre No other thread is inside a simulated call.
void reset(const settings& = {});

/// The seed in use, for a failing test to print.
std::uint64_t seed();

/// Starts no more of the work on a native stream until `release`. Holds do not nest.
void hold(void* stream);
void release(void* stream);

/// Starts no more work on any stream until `resume`, which leaves held streams held.
void pause();
void resume();

/// The misuse seen since the last call, oldest first. Any that is left when the process ends is
/// printed with the seed, and the exit status becomes 70.
std::vector<std::string> take_violations();

/// Makes one call to `function`, such as "cuMemCreate", return `code` and do nothing: the one that
/// follows `after` more calls. Several failures can be planned at once.
void fail_call(std::string_view function, int code, int after = 0);

/// Loses a device as a crashed kernel does: its queued work is dropped, threads that wait for it
/// wake, and later calls on it return `code`.
void raise_fault(int device, int code = 700);

/// How many calls to `function` have begun since `reset`.
std::uint64_t calls(std::string_view function);

/// Blocks until `calls(function)` is at least `count`.
void await_calls(std::string_view function, std::uint64_t count);

/// What the program holds on one device.
struct usage {
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0; ///< Allocated while this device was current.
  std::size_t address_ranges = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t blas_handles = 0;
  bool touched = false; ///< Whether any thread has made the device current.

  friend bool operator==(const usage&, const usage&) = default;
};

usage in_use(int device);

} // namespace troupe::sim
