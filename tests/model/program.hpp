#pragma once

// A random program, as data. The same seed and devices always give the same one.

#include "troupe/access.hpp"
#include "troupe/place.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

namespace troupe::model {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
inline constexpr std::size_t none = SIZE_MAX;

/// Every buffer ends in a few lanes, which only `use` shares out. The rest is its body.
inline constexpr std::size_t lane_count = 4;
inline constexpr std::size_t lane_bytes = 8;
inline constexpr std::size_t tail_bytes = lane_count * lane_bytes;

/// What the two tenants of a device leave in their memory. No other step writes these.
inline constexpr std::uint8_t small_mark = 0xFE;
inline constexpr std::uint8_t large_mark = 0xFF;

inline constexpr std::size_t graphs_per_thread = 2;
inline constexpr std::size_t reservations_per_thread = 2; ///< On each device.

inline constexpr std::size_t small_budget_bytes = 16 * kib;
inline constexpr std::size_t large_budget_bytes = 5 * mib;

enum class operation {
  allocate,  ///< Replaces the target, and touches the new memory at once where that is allowed.
  request,   ///< Asks for the target's replacement with `async_allocate`.
  reserve,   ///< Asks for a reservation on the stream's device.
  amend,     ///< Shrinks a reservation, or asks for it to grow.
  set_limit, ///< Of the large budget. With `variant`, half of it is guaranteed.
  watch,     ///< Checks the last word of pressure, and asks for the next.
  claim,     ///< Settles the thread's oldest request.
  drop,
  swap, ///< Trades the target for a buffer that another thread may have left.
  fill,
  upload,
  copy,
  download,
  task,    ///< Fills the target, copies the source into it, or both.
  use,     ///< Writes one lane.
  gather,  ///< Copies the lanes into the body.
  inspect, ///< Waits until the target is idle, then reads and writes it if the host may.
  capture, ///< Makes a graph of a task.
  launch,
  drop_graph,
  await_mark,
  sync,
  trim,
  drain,
  reopen,   ///< Closes this thread's handle, and opens a stream of its own in that place.
  hold,     ///< The device starts no more of the stream's work.
  stall,    ///< The stream issues no more commands.
  pause,    ///< No device starts any more work.
  catch_up, ///< Waits until the stream has issued all that it was given.
  overtake, ///< Has another stream wait for a command that later, endless work follows.
  visit,    ///< Looks for another tenant's bytes in new memory.
  forget,   ///< Drops the mark of a task that fails, and syncs.
  plan,     ///< Replaces the target by way of a planned run.
  resize,   ///< Changes the stream's fast memory.
  release,  ///< Ends one hold, stall or pause.
};

/// Who launches a task's work. `direct` is the host, on an adopted stream.
enum class launcher { submit, run, direct };

/// The scratch memory that a task's copy passes through.
enum class route { straight, temporary, workspace, inner_pointer, outer_pointer, inner_buffer };

enum class ending { succeeds, throws, stopped, stopped_too_late, past_deadline };
enum class charged_to { nobody, small_budget, large_budget, reservation };
enum class patience { endless, brief, one_try };
enum class settlement { take, cancel, stop, abandon };

/// A step whose buffers are missing, as after a refused allocation, does nothing.
struct step {
  operation what{};
  std::size_t stream = none;
  std::size_t target = none; ///< A slot.
  std::size_t source = none;
  std::size_t graph = none;
  std::size_t reservation = 0; ///< Which of the thread's, if it is about one.
  std::size_t bytes = 0;       ///< To allocate.
  std::uint32_t shape = 0;     ///< Picks offsets and lengths, once the buffers' sizes are known.
  std::uint8_t value = 0;
  access_mode mode = access_mode::read;
  launcher by = launcher::submit;
  route via = route::straight;
  ending end = ending::succeeds;
  charged_to charged = charged_to::nobody;
  patience waits = patience::endless;
  settlement settled = settlement::take;
  int priority = 0;
  bool births = false;  ///< The task allocates its own target.
  bool wraps = false;   ///< It goes through a wrap, or allocates by wrapping the host's memory.
  bool variant = false; ///< Picks the second of two calls that do the same.
};

struct stream_plan {
  std::size_t device = 0;
  bool adopted = false;
};

/// Each thread has a buffer of its own in every slot that is not shared.
struct slot_plan {
  std::size_t device = 0;
  bool pinned = false;
  bool shared = false; ///< Written before the threads start, and only read by them.
};

struct program {
  std::uint64_t seed = 0;
  std::vector<place> devices;
  bool virtual_memory = true;
  bool caching = true;
  bool shortcut = true;
  bool peer_access = true;
  bool tight = false;       ///< Whether the limit is low enough to refuse anything.
  bool short_queue = false; ///< Whether streams fill up.
  bool abrupt = false;      ///< Whether it shuts down with work queued and buffers live.
  bool no_copies = false;   ///< Whether bytes stay where they are written, as visits need.
  std::size_t limit_bytes = 0;
  std::size_t release_threshold = 0;
  std::chrono::milliseconds hold_back_time{};
  std::vector<stream_plan> streams;
  std::vector<slot_plan> slots;
  std::vector<std::vector<step>> threads;
};

/// The program uses some of `devices`.
program generate(std::uint64_t seed, const std::vector<place>& devices);

std::string to_string(const program& whole);

/// Writes the name of any value but the first, which is the ordinary one.
template <class Enum>
void print_choice(std::ostream& out, Enum value, std::initializer_list<const char*> other_names) {
  if (value != Enum{})
    out << ' ' << other_names.begin()[static_cast<std::size_t>(value) - 1];
}

} // namespace troupe::model
