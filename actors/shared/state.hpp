#pragma once

#include "actors/host/actor_host.hpp"
#include "actors/mail/address.hpp"
#include "actors/order/timeline.hpp"
#include "actors/protocol/messages.hpp"
#include "actors/shared/block_owner.hpp"
#include "actors/shared/fast_slot.hpp"
#include "actors/sync/append_only_list.hpp"
#include "actors/trace/recorder.hpp"
#include "base/log.hpp"
#include "troupe/config.hpp"
#include "troupe/stats.hpp"

#include <atomic>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

// What the public handles point to: addresses, constants, and figures that actors publish. All of
// it lasts until the runtime, its handles and its buffers have gone.

namespace troupe::detail {

/// The actor that runs continuations.
class callbacks : public address<job> {};

/// A place for one stream at a time; each new one is a new generation.
struct stream_state {
  stream_state(device_state& device, std::size_t index);

  [[nodiscard]] std::uint32_t generation() const noexcept {
    return static_cast<std::uint32_t>(handles_.load(std::memory_order_relaxed) >> 32);
  }

  [[nodiscard]] std::size_t handle_count() const noexcept { return handles_ & count_mask; }

  /// Begins a generation with one handle. For the device actor.
  void open(std::shared_ptr<address<stream_message>> new_actor) noexcept;

  /// Counts another handle, unless that generation has closed.
  bool retain(std::uint32_t wanted_generation) noexcept;

  /// Closes the stream with its last handle, and then returns its last command. Otherwise zero.
  std::uint64_t release() noexcept;

  /// Refuses new commands, and lets the actor stop once it has issued the rest. Returns the last.
  std::uint64_t close() noexcept;

  /// The number of a command that finishes after all that the host has launched on the stream so
  /// far. It submits an empty one unless some other will do. For any thread, even with no handle.
  std::uint64_t fence() noexcept;

  /// Submits a command that only waits, and returns its number. Zero once the stream has closed.
  std::uint64_t submit_empty(std::vector<command_id> waits) noexcept;

  /// The command to wait for to see the stream's work so far finished.
  command_id work_so_far() noexcept;

  /// Publishes what the stream's actor, or whoever it has lent them to, holds.
  void publish(const stream_resources& held) noexcept;

  /// Where a buffer comes from, unless the stream's running task asks.
  [[nodiscard]] block_owner& heap_for_buffers() const noexcept {
    return direct.load(std::memory_order_relaxed) ? *scratch : *buffers;
  }

  /// The live bytes that were allocated here, in this generation or an earlier one.
  [[nodiscard]] std::size_t held_bytes() const noexcept;

  device_state& device;
  const std::size_t index; ///< Among the device's places.
  detail::timeline timeline;
  block_owner* buffers = nullptr;
  block_owner* scratch = nullptr; ///< For temporaries, and for memory that is freed by pointer.

  // Fixed for a generation.
  std::shared_ptr<address<stream_message>> actor;
  stream_facts facts;
  bool owned = true; ///< Whether troupe made the native stream, and so destroys it.
  std::string label;
  bool holds_older_buffers = false; ///< Whether earlier generations left live buffers in its heaps.

  std::atomic<native_stream> published_native{nullptr}; ///< For other devices' actors.

  std::atomic<bool> direct{false};         ///< Whether the host launches on it itself.
  std::atomic<std::uint64_t> last_work{0}; ///< The last command that is not a fence.

  /// The last command that a direct launch must never get ahead of: a capture, or the wait for
  /// the work of those who had adopted the native stream before.
  std::atomic<std::uint64_t> last_barrier{0};

  /// The last command that its actor may issue. The device actor lowers it while the host captures,
  /// and sends `dependency_ready` after raising it.
  std::atomic<std::uint64_t> issue_limit{UINT64_MAX};

  std::atomic<std::size_t> staged_bytes{0};
  std::atomic<std::size_t> resource_count{0};
  std::atomic<std::size_t> workspace_bytes{0};
  std::atomic<std::size_t> fast_bytes{0};
  fast_slot fast;
  progress released; ///< The last generation that is done with its native stream.

  /// Open during a capture, for blocks that are dropped while it may be using them.
  return_list captured{false};
  std::atomic<std::uint32_t> captures_begun{0};

private:
  static constexpr std::uint64_t count_mask = 0xffff'ffff;

  std::atomic<std::uint64_t> handles_{0}; // The generation, above the count.
};

/// 64 TiB. It leaves room to round and to double a request without overflow.
inline constexpr std::size_t max_limit = std::size_t{1} << 46;

/// The figures for one kind of memory on one device.
struct memory_account {
  [[nodiscard]] memory_stats snapshot() const noexcept;

  /// Makes the peak what is reserved now. For any thread.
  void reset_peak() noexcept;

  std::atomic<std::size_t> limit_bytes{0}; ///< Once the device is open, its actor changes it.
  append_only_list<block_owner> heaps;

  /// While not zero, only admitted work takes the shortcut. It counts the waiters that the device
  /// actor has yet to see, and a loss of the device.
  std::atomic<std::size_t> shortcut_blockers{0};
  std::atomic<bool> wanted{false}; ///< Whether a waiter needs more than is free.

  // Written often, so kept off the cache line that every allocation reads.
  alignas(64) std::atomic<std::size_t> reserved_bytes{0};
  std::atomic<std::size_t> peak_reserved_bytes{0};
  std::atomic<std::uint64_t> driver_calls{0};
  std::atomic<std::size_t> pending_bytes{0};
  std::atomic<std::size_t> pending_blocks{0};
  std::atomic<std::ptrdiff_t> promised_bytes{0}; ///< Below zero for a moment if two updates cross.
  std::atomic<std::size_t> waiters{0};
  queue_length waiters_without_budget;
};

struct device_state {
  device_state(runtime_state& runtime, place where, std::unique_ptr<detail::driver> driver);

  memory_account& account(memory_kind kind) noexcept {
    return kind == memory_kind::pinned ? pinned_memory : main_memory;
  }

  [[nodiscard]] place place_of(memory_kind kind) const noexcept {
    return {where.kind, where.index, kind == memory_kind::pinned};
  }

  /// Makes the device current on this thread. If that fails, the device is lost.
  void activate();

  /// The error for a driver call that failed while troupe was `doing` something. A fault marks the
  /// device as lost, and the error is then the first fault's.
  error fail(const status& result, std::string_view doing);

  /// Nobody waits for the answer to a call that gives `what` back, so a failure is logged.
  void gave_back(const status& result, std::string_view what);

  /// A caller's thread that touches pinned memory or calls the driver does so between these two, so
  /// that a shutdown waits for it. The first fails once that has begun.
  [[nodiscard]] bool admit_caller() noexcept { return callers.enter(); }
  void see_caller_out() noexcept {
    if (callers.leave())
      callers_left.succeed();
  }

  /// Marks the device as lost, because troupe can no longer tell what it is doing.
  void lose(const status& result);
  void lose(const std::string& cause);

  /// For an actor that calls the driver and has died, perhaps before it had chosen the device.
  void lose_with_actor(const std::string& cause);

  runtime_state& runtime;
  const place where;
  const std::unique_ptr<detail::driver> driver;
  bool virtual_memory = false;
  std::size_t max_staged_bytes = 0; ///< Of each stream.

  memory_account main_memory;
  memory_account pinned_memory;
  block_owner* pinned_heap = nullptr;
  block_owner wrapped{*this, memory_kind::main, reuse_rule::once_finished,
                      nullptr}; ///< Has no heap.
  return_list dropped;          ///< Blocks on their way to the release actor.

  std::atomic<std::size_t> fast_bytes{0}; ///< What its streams have together.
  std::atomic<std::uint64_t> peers{0};    ///< A bit for each device that was offered direct access.
  append_only_list<graph_pool_state> graph_pools;
  append_only_list<stream_state> streams;
  std::atomic<stream_state*> default_stream{nullptr}; ///< Counts as one of its handles.

  gate callers{true};
  future_core callers_left;

  std::atomic<std::uint64_t> requests{0}; ///< Numbers those that can be withdrawn.
  first_error lost;
  std::atomic<bool> is_open{false}; ///< Whether its actors have started.
  std::atomic<bool> memory_closed{false};

  address<device_message> actor;
  address<release_message> release;
  address<reaper_message> reaper;
};

struct runtime_state : std::enable_shared_from_this<runtime_state> {
  explicit runtime_state(config from, caf::actor_system* hosts = nullptr)
      : settings(std::move(from)), actors(std::make_unique<actor_host>(log, hosts)) {}

  /// Whether this is a child of the process that started it. The usual answer costs one load.
  [[nodiscard]] bool is_inherited() const noexcept {
    return fork_depth.load(std::memory_order_relaxed) != 0 && born.inherited();
  }

  void check_process() const {
    if (is_inherited())
      throw inherited_error();
  }

  void record(const event::any& what, std::string_view text = {}) const noexcept {
    if (recorder)
      recorder->add(what, text);
  }

  /// Each is of a future whose continuation runs on the callback actor.
  template <class T>
  std::shared_ptr<future_state<T>> make_future_state() {
    check_process();
    auto state = std::make_shared<future_state<T>>();
    state->continue_on(continuations);
    return state;
  }

  template <class T>
  std::pair<promise<T>, future<T>> make_promise() {
    const auto state = make_future_state<T>();
    return {promise<T>{state}, future<T>{state}};
  }

  // A buffer holds no reference to this state, which would cost every allocation two contended
  // writes. Instead a shutdown counts the buffers that are left, and the state outlives those.
  // If they could not be counted, it stays for good.

  void add_orphans(std::size_t buffers) noexcept { orphans_ += buffers; }
  void outlive_orphans(bool all_counted) noexcept;
  void orphan_dropped() noexcept { forget_orphans(1); }

  const fork_epoch born;
  const config settings;
  const logger log{settings};
  std::unique_ptr<detail::recorder> recorder; ///< Null if it is off. Set before any actor starts.
  append_only_list<backend> backends;
  append_only_list<device_state> devices;

  std::unique_ptr<actor_host> actors;
  address<directory_message> directory;
  const std::shared_ptr<callbacks> continuations = std::make_shared<callbacks>();
  address<job> planner; ///< Opened for the first memory plan.
  std::stop_source planning_ends;

  std::atomic_flag stopping;
  future_core stopped;

private:
  /// Keeps the count above zero until every device has added its share.
  static constexpr std::uint64_t still_counting = std::uint64_t{1} << 62;

  void forget_orphans(std::uint64_t count) noexcept;

  std::atomic<std::uint64_t> orphans_{still_counting};
  std::shared_ptr<runtime_state> for_orphans_;
};

} // namespace troupe::detail
