#pragma once

#include "troupe/budget.hpp"
#include "troupe/buffer.hpp"
#include "troupe/future.hpp"
#include "troupe/graph.hpp"
#include "troupe/memory_plan.hpp"
#include "troupe/memory_size.hpp"
#include "troupe/options.hpp"
#include "troupe/place.hpp"
#include "troupe/region.hpp"
#include "troupe/stats.hpp"
#include "troupe/stream.hpp"

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// What a device is and what it can do.
struct device_properties {
  std::string name;
  std::size_t memory_bytes = 0;
  bool virtual_memory = false; ///< Whether heaps map pages rather than hold segments.
  int max_priority = 0;        ///< Of a stream.

  /// The most that its streams can have together: an XPU's L3, or what a GPU can keep in its L2
  /// cache. Zero if it has none, and on the CPU, where fast memory is only an arena.
  std::size_t fast_memory_bytes = 0;

  // The rest is zero on the CPU.
  int compute_major = 0; ///< On an XPU, the generation of its chip: 1 to 3, or 0 if it is unknown.
  int compute_minor = 0;
  int driver_version = 0; ///< As CUDA numbers them: 13.1 is 13010, and XRE 4.33 is 4330.
  int runtime_version = 0;
  int multiprocessors = 0;
  int max_threads_per_multiprocessor = 0;
  int max_threads_per_block = 0;
  std::array<int, 3> max_grid_size{};
};

/// Options for `device::make_stream`.
struct stream_options {
  /// From 0 up; the device starts the work of higher ones first. Capped at its `max_priority`.
  int priority = 0;

  /// What errors call it, in up to 256 bytes. It is copied.
  std::string_view name{};
};

/// Whether a device still takes work.
enum class device_health {
  serving,
  lost, ///< It has faulted, or one of its actors has died. `device::lost` gives the cause.
  shut_down,
};

/// One device and all the memory that troupe takes from it. A shared, thread-safe handle.
class TROUPE_API device {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  device() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const device&, const device&) = default;

  /// Which device this is. Never waits or calls the driver.
  [[nodiscard]] troupe::place place() const;

  /// Read when the device opened, so this never waits or calls the driver.
  [[nodiscard]] device_properties properties() const;

  /// A new stream, whose thread starts with its first task. May wait for the driver. Throws
  /// `not_supported` past 1,024 open streams.
  [[nodiscard]] stream make_stream(stream_options options = {}) const;

  /// Wraps a stream that the caller owns and may launch on directly, such as a `cudaStream_t`; null
  /// is the legacy default stream. Adopting it again gives the same stream, with one more user. The
  /// caller must keep it until `stream::close` completes. Throws as `make_stream` does,
  /// `invalid_argument` for the per-thread default stream or a stream of another device, and
  /// `not_supported` on the CPU. A stream that is capturing is taken to be this device's.
  [[nodiscard]] stream adopt_stream(void* native) const;

  /// The open stream, made or adopted, with this native one behind it. Otherwise an empty handle.
  /// May wait for the driver, and throws once the device is lost or shut down.
  [[nodiscard]] stream find_stream(void* native) const;

  /// Makes a pool for graphs to share. May wait for the driver. Throws `not_supported` on a device
  /// without graphs.
  [[nodiscard]] graph_pool make_graph_pool() const;

  /// A plan for one workload's blocks in a stream's fast memory.
  [[nodiscard]] memory_plan make_memory_plan(plan_options options = {}) const;

  /// Makes a budget. A percentage is of this device's limit, which also caps the budget. Several
  /// budgets may add up to more than that limit. `name` appears in errors; if it is over 256 bytes,
  /// this throws `invalid_argument`. So does a guaranteed share above `limit`, and one that does
  /// not fit beside the others' throws `out_of_memory`. With one, it may wait for the driver.
  [[nodiscard]] budget make_budget(std::string_view name, memory_size limit,
                                   budget_options options = {}) const;

  /// Makes a region, whose buffers may together be larger than the limit. `name` appears in errors
  /// and reports, and has up to 256 bytes. Throws `not_supported` without virtual memory.
  [[nodiscard]] region make_region(std::string_view name, region_options options = {}) const;

  /// The latest 1,024 evictions, oldest first. Never waits for queued work.
  [[nodiscard]] std::vector<eviction_info> evictions() const;

  /// The stream that `allocate` uses. Buffers are safe on every stream, wherever they began.
  [[nodiscard]] stream default_stream() const;

  /// Makes `replacement` the default stream, and keeps it open until another replaces it. It must
  /// belong to this device. An empty handle goes back to a stream of troupe's own.
  void set_default_stream(const stream& replacement) const;

  /// `stream::allocate` on the default stream.
  [[nodiscard]] buffer allocate(std::size_t bytes) const;

  /// `stream::try_allocate` on the default stream.
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes) const;

  /// Host memory that this device copies to and from asynchronously. Throws as `allocate` does.
  [[nodiscard]] buffer allocate_pinned(std::size_t bytes) const;

  /// Waits for pinned memory as `stream::async_allocate` does. Throws `invalid_argument` for a
  /// budget.
  [[nodiscard]] future<buffer> async_allocate_pinned(std::size_t bytes,
                                                     const wait_options& options = {}) const;

  /// Lets commands access memory of this device that the caller owns, and that counts towards no
  /// limit. Once the buffer is dropped and the device has finished with it, `on_release` runs on a
  /// runtime thread with the device current, and may free it; after shutdown it runs in the drop.
  /// It must not allocate from troupe. Throws `invalid_argument` for a null pointer with a size. If
  /// it throws, the memory is still the caller's, and `on_release` is never called.
  ///
  /// Its accesses are ordered with those of any other wrap or buffer of this device that overlaps.
  template <std::invocable Fn>
  [[nodiscard]] buffer wrap(void* pointer, std::size_t bytes, Fn on_release) const {
    return wrap_memory(pointer, bytes, std::move(on_release));
  }

  /// `wrap` with nothing to call on release.
  [[nodiscard]] buffer wrap(void* pointer, std::size_t bytes) const {
    return wrap_memory(pointer, bytes, {});
  }

  /// Completes when the work given so far to any of its streams has finished. Fails as
  /// `stream::sync` does.
  [[nodiscard]] future<void> sync() const;

  /// Completes when the blocks that are pending now are back in the cache, the temporaries of tasks
  /// that have returned are idle, and budgets have been refunded for what was dropped.
  future<void> drain() const;

  /// Gives idle memory, pinned memory too, back to the driver. Completes with the number of bytes.
  future<std::size_t> trim() const;

  /// Replaces `config::limit` on this device; a share is of its memory. Idle memory above a lower
  /// limit goes back to the driver, and waiters that can no longer fit fail. Live buffers stay, and
  /// the heaps do not grow while they hold more than the limit. Budgets keep their sizes, and new
  /// ones go by the highest limit so far. May wait for the driver. Throws `would_block` if an open
  /// reservation or a guaranteed share might not fit any more.
  void set_limit(memory_size limit) const;

  /// Lets the program's own kernels and plain copies on either device reach all the other's memory,
  /// now and later. May wait for the driver. Throws `not_supported` if there is no direct path.
  void grant_peer(const device& peer) const;

  /// The current statistics. Never waits.
  [[nodiscard]] device_stats stats() const;

  /// Whether it is serving, lost or shut down. Never waits.
  [[nodiscard]] device_health health() const;

  /// Makes `peak_reserved_bytes` what is reserved now, for pinned memory too. Never waits.
  void reset_peaks() const;

  /// Every block of its own memory at one instant, by address. Never waits for queued work.
  [[nodiscard]] std::vector<block_info> blocks() const;

  /// Writes the heaps' blocks to a file that PyTorch's memory viewer opens, with their history if
  /// the recorder is on. Blocks while it writes, but never waits for queued work. Throws a plain
  /// `std::system_error` if it cannot write, and then leaves any older file as it was.
  void save_snapshot(const std::string& path) const;

  /// Completes when a request waits, or is refused, for want of this device's own memory or of room
  /// in a budget, so that the program can drop caches of its own. One that is waiting already
  /// counts unless it has been reported, and neither the amount has changed nor memory been dropped
  /// since. Call it again for the next time.
  [[nodiscard]] future<memory_pressure> pressure() const;

  /// Completes with the first cause when the device is lost. Fails if it shuts down instead.
  [[nodiscard]] future<error> lost() const;

private:
  friend detail::handle_access;

  [[nodiscard]] detail::device_state& state() const;
  [[nodiscard]] buffer wrap_memory(void* pointer, std::size_t bytes, detail::job on_release) const;

  std::shared_ptr<detail::device_state> state_;
};

} // namespace troupe
