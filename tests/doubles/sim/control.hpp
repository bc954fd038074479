#pragma once

// How a test steers the simulated devices and inspects them. Every function is thread-safe.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::sim {

/// TROUPE_SIM_SEED if that is set, and otherwise a new random number each time.
std::uint64_t fresh_seed();

/// A call that queues work blocks while this many such calls are unfinished on its stream.
inline constexpr std::size_t queue_depth = 1000;

/// The pending events that let a waiter sleep, which a stream took on an H100 without blocking.
inline constexpr std::size_t sleeping_event_depth = 56;

/// The part of each device's L2 cache in which lines can persist.
struct cache_settings {
  /// MPS fixes it, here at `granted_bytes`. Under MIG it is absent.
  enum { adjustable, fixed, absent } mode = adjustable;
  std::size_t most_bytes = std::size_t{30} << 20U;    ///< What the device says it can set aside.
  std::size_t granted_bytes = most_bytes;             ///< What a request is clamped to.
  std::size_t window_bytes = std::size_t{128} << 20U; ///< The largest window of a stream.
};

/// The device memory that each of these takes from the driver, for as long as it lasts.
struct footprints {
  std::size_t handle_bytes = std::size_t{8} << 20U; ///< Of any library.
  std::size_t stream_bytes = 0;
  std::size_t event_bytes = 0;
  std::size_t graph_bytes = 0; ///< An executable.
};

/// The simulated machine. A process starts with the variables in capitals laid over the defaults.
/// CUDA_VISIBLE_DEVICES, read then and at each `reset`, hides and renumbers devices.
struct settings {
  int device_count = 2;                              ///< 0 plays "no GPU". TROUPE_SIM_DEVICES.
  std::size_t memory_bytes = std::size_t{16} << 30U; ///< Of each device. TROUPE_SIM_MEMORY.
  bool virtual_memory = true;                        ///< TROUPE_SIM_VIRTUAL_MEMORY, 0 or 1.
  int driver_version = 13000;                        ///< 0 plays "no driver".
  int hip_version = 0;                               ///< 0 plays that of the headers.
  int start_error = 0;     ///< What a broken installation answers to every call.
  bool peer_access = true; ///< Whether devices have a path to each other. TROUPE_SIM_PEER_ACCESS.
  int compute_major = 8;
  int compute_minor = 0;
  bool serial_host_functions = true; ///< Whether one that blocks holds up those of all streams.
  bool lazy_loading = false; ///< Whether a library's kernel first waits for all of its device.
  cache_settings cache{};
  footprints takes{};

  /// Pages for RDMA and for export. If `refused`, the attributes promise them in vain.
  enum { offered, absent, refused } shareable_pages = offered;

  /// Whether threads other than troupe's own may do what a real driver allows and its manuals do
  /// not promise, as programs by others do. TROUPE_SIM_LENIENT, 0 or 1.
  bool lenient = false;

  /// Whether a graph may be replayed after other pages have come to its addresses, as paging needs.
  /// Anywhere else that means that its memory was given away. TROUPE_SIM_REMAPPABLE_GRAPHS, 0 or 1.
  bool remappable_graphs = false;

  std::uint64_t seed = fresh_seed(); ///< Orders the streams. TROUPE_SIM_SEED.
};

/// Starts over: drops all memory, handles, queued work, counters, faults and violations, and each
/// thread's contexts, capture mode and last error. Waits for host functions that are running.
/// @pre No other thread is inside a simulated call.
void reset(const settings& = {});

/// The seed in use, for a failing test to print.
std::uint64_t seed();

/// Starts no more of the work on a native stream until `release`. Holds do not nest. The legacy
/// stream's handle means that of the caller's device.
void hold(void* stream);
void release(void* stream);

/// A green context shares the primary one's memory and events. A separate one shares nothing.
enum class context_kind { primary, green, separate };

/// Has a native stream say that it was made in such a context of its device.
void set_context(void* stream, context_kind kind);

/// Starts no more work on any stream until `resume`, which leaves held streams held.
void pause();
void resume();

/// Keeps every call to `function` waiting inside the driver, counted but with nothing done yet,
/// until `release_calls`. Any call may stall like this.
void hold_calls(std::string_view function);
void release_calls(std::string_view function);

/// The misuse seen since the last call, oldest first. Any that is left when the process ends is
/// printed with the seed, and the exit status becomes 70.
std::vector<std::string> take_violations();

/// Makes one call to `function`, such as "cuMemCreate", return `code` and do nothing: the one that
/// follows `after` more calls. Several failures can be planned at once. A code that means a
/// fault also loses the caller's device.
void fail_call(std::string_view function, int code, int after = 0);

/// As `fail_call`, for the call of any function that follows `after` more. It replaces an earlier
/// plan of this kind or the next.
void fail_any_call(int code, std::uint64_t after);

/// Makes a call throw a `std::runtime_error` and do nothing: the one that follows `after` more,
/// counting only those made on the runtime's own threads.
void throw_from_any_call(std::uint64_t after);

struct failed_call {
  std::string function;
  std::string thread;              ///< Its name.
  std::size_t pages_under_way = 0; ///< Handles that were created, and not yet made accessible.
};

/// The call that one of those two plans has struck, if it has.
std::optional<failed_call> struck_call();

/// While it lives, those two plans neither count nor strike this thread's calls.
class spared_calls {
public:
  spared_calls();
  spared_calls(const spared_calls&) = delete;
  spared_calls& operator=(const spared_calls&) = delete;
  ~spared_calls();
};

/// The fault of work whose memory is taken away after it was queued.
inline constexpr int illegal_address = 700;

/// Loses a device as a crashed kernel does: its queued work is dropped, threads that wait for it
/// wake, and later calls on it return `code`.
void raise_fault(int device, int code = illegal_address);

/// How many calls to `function` have begun since `reset`.
std::uint64_t calls(std::string_view function);

/// The same for all functions together.
std::uint64_t total_calls();

/// Blocks until `calls(function)` is at least `count`.
void await_calls(std::string_view function, std::uint64_t count);

/// What the program holds on one device.
struct usage {
  std::size_t device_bytes = 0;
  std::size_t shareable_bytes = 0; ///< Of those, the pages that are fit for RDMA and for export.
  std::size_t pinned_bytes = 0;    ///< Allocated while this device was current.
  std::size_t address_ranges = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t blas_handles = 0;
  std::size_t blas_lt_handles = 0;
  std::size_t dnn_handles = 0;
  std::size_t solver_handles = 0;
  std::size_t sparse_handles = 0;
  std::size_t graphs = 0; ///< Graphs and executables.
  bool touched = false;   ///< Whether the device has a context.

  friend bool operator==(const usage&, const usage&) = default;
};

usage in_use(int device);

/// What the program holds on all devices, counted as the calls that would give it back.
struct holdings {
  std::size_t device_allocations = 0; ///< Segments, and handles of pages.
  std::size_t pinned_allocations = 0;
  std::size_t address_ranges = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t graphs = 0;
};

holdings held();

/// Peer copies between two devices since `reset`. One is direct if its stream's device has access
/// to both sides, and is otherwise staged through the host.
struct peer_traffic {
  std::uint64_t direct = 0;
  std::uint64_t staged = 0;

  friend bool operator==(const peer_traffic&, const peer_traffic&) = default;
};

peer_traffic peer_copies();

/// The memory that a stream has asked the cache to keep, and what share of it.
struct cache_window {
  void* base = nullptr;
  std::size_t bytes = 0;
  float hit_ratio = 0;

  friend bool operator==(const cache_window&, const cache_window&) = default;
};

cache_window window_of(void* stream);

struct cache_state {
  std::size_t set_aside_bytes = 0;
  int demotions = 0; ///< How often all the persisting lines have been made normal ones.

  friend bool operator==(const cache_state&, const cache_state&) = default;
};

cache_state cache_of(int device);

/// The workspace that a live BLAS handle has now, or null.
void* blas_workspace(void* handle);

} // namespace troupe::sim
