#pragma once

#include "troupe/memory_size.hpp"
#include "troupe/place.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// How severe a line of the log is.
enum class log_level { debug, info, warning, error, off };

/// A runtime's settings. The names in capitals are the variables that `from_env` reads.
struct TROUPE_API config {
  /// What `runtime::device()` opens; if empty, the first of `devices`, or the CPU. TROUPE_DEVICE.
  std::string device{};

  /// The only devices, besides the CPU, that are listed or opened; if empty, all. TROUPE_DEVICES.
  std::vector<std::string> devices{};

  /// The most that troupe reserves on each device, from 4 KiB up. TROUPE_LIMIT.
  memory_size limit = memory_size::percent(100);

  /// Replaces `limit` on the devices named, such as "cuda:1". TROUPE_LIMIT_CUDA_1.
  std::map<std::string, memory_size> limits{};

  /// The most pinned memory for each device; a share is of the host's memory. TROUPE_PINNED_LIMIT.
  memory_size pinned_limit = memory_size::percent(50);

  /// Finished blocks stay pending until the pending bytes pass this, memory is needed, or
  /// `device::drain` is called. With this or `before_release`, temporaries and charged blocks
  /// are pending too, although their stream could reuse them. TROUPE_RELEASE_THRESHOLD.
  memory_size release_threshold = 0;

  /// Called on the device's release thread before pending blocks return to the cache, with their
  /// bytes. It may allocate and drop. Allocations that miss the cache wait for it.
  std::function<void(place device, std::size_t bytes)> before_release{};

  /// The most unfinished commands in one stream, from 1 to 16,777,216. TROUPE_MAX_BACKLOG.
  std::size_t max_backlog = 65536;

  /// A stream whose unfinished uploads hold copies of this much refuses to make another. A share is
  /// of the host's memory. TROUPE_MAX_STAGING.
  memory_size max_staging = std::size_t{256} << 20;

  /// The most requests that may wait for memory in one budget, or with none on one device, from 1
  /// to 16,777,216. TROUPE_MAX_WAITERS.
  std::size_t max_waiters = 131072;

  /// A waiting request holds later ones back while that brings it nearer to its memory, and lets
  /// them pass once it has come no nearer for so long. From 1 ms to a day. TROUPE_HOLD_BACK_MS.
  std::chrono::milliseconds hold_back_time{250};

  /// The most pinned memory that each GPU saves evicted buffers in. The rest goes to disk, as all
  /// of the CPU's does. A share is of the host's memory. TROUPE_HOST_LIMIT.
  memory_size host_limit = memory_size::percent(25);

  /// The folder for the unlinked file that evicted buffers are saved in. If empty, it is the first
  /// of `$TMPDIR`, /var/tmp and /tmp that can be written and is not in memory.
  /// TROUPE_SPILL_DIRECTORY.
  std::string spill_directory{};

  /// Whether callers may allocate and free on their own thread, and run on an idle stream, rather
  /// than message an actor. TROUPE_SHORTCUT.
  bool shortcut = true;

  /// Whether heaps use virtual memory where the driver has it. TROUPE_VIRTUAL_MEMORY.
  bool virtual_memory = true;

  /// Whether idle memory is kept for later allocations. If not, each page or segment goes back to
  /// the driver once it is idle, and there is no shortcut. TROUPE_CACHING.
  bool caching = true;

  /// The CUDA runtime library to open; empty means the usual one. TROUPE_CUDA_LIBRARY.
  std::string cuda_library{};

  /// The HIP runtime library to open; empty means the usual one. TROUPE_HIP_LIBRARY.
  std::string hip_library{};

  /// Kunlun's runtime library to open; empty means the usual one. TROUPE_XPU_LIBRARY.
  std::string xpu_library{};

  /// A folder for recordings; if empty, the recorder is off. The runtime makes a new folder in it,
  /// and saves its allocation logs, snapshots and timeline there at shutdown. TROUPE_RECORDING.
  std::string recording{};

  /// The recorder stops when its events take this much of the host's memory, at least 4 KiB.
  /// TROUPE_MAX_RECORDING.
  memory_size max_recording = std::size_t{256} << 20;

  /// The least level that is logged. TROUPE_LOG_LEVEL.
  troupe::log_level log_level = troupe::log_level::warning;

  /// Takes the log in place of standard error. Several threads may call it at once. On troupe's own
  /// threads, a call from it that would wait for an actor throws `would_block`.
  std::function<void(troupe::log_level level, std::string_view message)> log_sink{};

  /// The defaults, or `base`, with the variables that are set and not blank laid over them.
  /// Throws `invalid_argument`, naming the variable. Logs a warning for each TROUPE_* name that it
  /// does not know.
  static config from_env();
  static config from_env(config base);
};

} // namespace troupe
