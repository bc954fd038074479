#pragma once

// The state that `call` and the functions of control.hpp share. Private to the simulator.

#include "tests/doubles/sim/call.hpp"
#include "tests/doubles/sim/hazards.hpp"
#include "tests/doubles/sim/scheduler.hpp"

#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace troupe::sim {

/// Has no destructor, because programs call their driver after those of a thread have run.
struct thread_state {
  [[nodiscard]] std::optional<int> device() const {
    return depth > 0 ? std::optional{contexts.at(depth - 1)} : std::nullopt;
  }

  std::uint64_t restarts = 0; ///< Tells state from before a reset, which cannot reach a thread.
  std::uint64_t id = 0;
  std::array<int, 32> contexts{};
  std::size_t depth = 0;
  bool told_device_zero = false; ///< It asked for its device while it had none.
  capture_mode mode = capture_mode::global;
  int last_error = 0;
  int spared = 0; ///< The `spared_calls` that it has open.
};

struct device_state {
  int physical_number = 0;
  bool touched = false;
  std::optional<int> fault{};
  stream_state* legacy = nullptr;                  ///< Made when it is first used.
  std::multiset<std::string_view> synchronizing{}; ///< The calls that wait for all of it now.
  std::set<std::string_view> loaded{}; ///< The calls whose kernels have been launched on it.
  cache_state cache{};
};

/// What a stream runs or a graph keeps: device work, a host function, or a wait for an event.
struct work {
  engine by{};
  std::vector<access> touches{};
  kernel body{};
  std::function<void()> on_host{};
  void* external_event = nullptr;
  void* library_handle = nullptr;  ///< What it was launched through, which a replay needs too.
  std::optional<range> given_up{}; ///< Memory of its own that has gone since it was captured.
};

struct capture_state {
  /// Fails the call, and with it the capture.
  [[noreturn]] void violate(std::string misuse, reason why = reason::capture_unsupported) {
    invalidated = true;
    refuse(std::move(misuse), why);
  }

  std::uint64_t id = 0;
  capture_mode mode = capture_mode::global;
  std::uint64_t thread = 0;
  std::vector<stream_state*> streams; ///< The origin first. Empty once the capture has ended.
  std::vector<work> nodes;
  sim::hazards hazards; ///< Between its branches, by the streams' `captured` clocks.
  std::uint64_t steps = 0;
  bool invalidated = false;
};

struct stream_state {
  /// Takes the next place in its capture.
  tick step_in_capture() {
    last_step = {number, ++capture->steps};
    captured.advance(last_step);
    return last_step;
  }

  std::size_t number = 0; ///< The scheduler's name for it, which reports use too.
  std::uint64_t id = 0;
  void* handle = nullptr;
  int device = 0;
  stream_options options{};
  bool destroyed = false;
  vector_clock clock{}; ///< What its next operation comes after, beyond what the host has seen.
  std::deque<tick> unfinished{}; ///< Where each call's work ends, to measure the queue by.
  std::multiset<std::string_view> synchronizing{}; ///< The calls that wait for it now.
  std::deque<tick> sleeping_events{};              ///< Those that may be pending.
  bool made_by_runtime = false;
  std::shared_ptr<capture_state> capture{};
  vector_clock captured{}; ///< As `clock`, within the capture.
  tick last_step{};
  cache_window window{};
};

/// A stream's work up to some moment, and all that this work comes after.
struct snapshot {
  tick finish;
  vector_clock clock;
};

struct event_state {
  int device = 0;
  bool sleeps = false; ///< Whether a thread that waits for it gives up its core.
  std::optional<snapshot> recorded{};
  std::shared_ptr<capture_state> capture{}; ///< If set, `recorded` is a place in this capture.
};

struct graph_state {
  int device = 0;
  bool executable = false;
  std::vector<work> nodes{};
  std::optional<snapshot> last_launch{};
};

struct library_state {
  library kind = library::blas;
  int device = 0;
  void* stream = nullptr;
  const stream_state* bound = nullptr; ///< What `stream` meant then, since handles are recycled.
  range workspace{};
  int math_mode = 0;
  bool has_own_workspace = true;
};

struct function_state {
  std::uint64_t calls = 0;
  int inside = 0;
  bool held = false;
  std::map<std::uint64_t, int> failures; ///< Codes, by the number of the call that is to fail.
};

/// A failure that is planned for whichever call comes at some count.
struct ambush {
  std::uint64_t countdown = 0; ///< It strikes on reaching zero.
  std::optional<int> code{};   ///< With none, the call throws.
  std::optional<failed_call> struck{};
};

/// All that `reset` drops.
struct world {
  explicit world(const sim::settings& installed);

  device_state& device(int index) { return devices.at(static_cast<std::size_t>(index)); }
  function_state& function(std::string_view name);

  sim::settings settings;
  bool initialized = false;
  bool forked = false; ///< From a process that was initialized.
  bool dnn_loaded = false;
  std::vector<device_state> devices;
  sim::memory memory;
  sim::contents contents;
  sim::hazards hazards;
  peer_traffic peer_copies;
  std::deque<stream_state> streams; ///< By number. Destroyed ones stay, since their work goes on.
  std::map<void*, stream_state*> stream_handles; ///< The last stream to have had each.
  std::vector<void*> spare_stream_handles;
  std::vector<tick> host_functions;     ///< Those that may not have finished.
  std::vector<capture_state*> captures; ///< Under way, and owned by their streams.
  std::map<void*, event_state> events;
  std::multiset<void*> awaited_events; ///< Once for each thread that waits on the host.
  std::map<void*, graph_state> graphs;
  std::map<void*, library_state> libraries;
  std::multiset<const void*> occupied; ///< The exclusive handles that threads are inside.
  std::map<std::string, function_state, std::less<>> functions;
  std::uint64_t total_calls = 0;
  sim::ambush ambush;
  std::vector<std::string> violations;
};

/// The process's one simulated machine. `mutex` guards the rest.
struct machine {
  /// Never destroyed, because programs call their driver from static destructors.
  static machine& instance();

  void restart(scheduler::lock& held, const settings& chosen);
  thread_state& this_thread();
  stream_state& add_stream(void* handle, int device);
  stream_state& legacy_stream_of(int device);
  void lose(int device, int code);

  /// A value for a new handle, which no other has had, even before a restart.
  void* next_handle() { return pointer_to(last_handle += 16); }

  std::mutex mutex;
  std::condition_variable called;
  sim::scheduler scheduler{mutex};
  settings installed;
  std::optional<sim::world> world;
  const machine* parent = nullptr; ///< In a forked child, where it would look like a leak.
  std::uint64_t restarts = 0;
  std::uint64_t last_id = 0;
  address last_handle = first_device_address / 2;
};

} // namespace troupe::sim
