#pragma once

#include "troupe/device.hpp"
#include "troupe/error.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace troupe::detail {

/// What a driver call came to.
struct [[nodiscard]] status {
  enum code_type { ok, out_of_memory, unsupported, lost, failed };

  code_type code = ok;
  int native_code = 0;
  const char* call = "";        ///< The vendor's function.
  const char* native_name = ""; ///< The vendor's name for `native_code`.

  explicit operator bool() const noexcept { return code == ok; }

  /// "cudaMalloc: cudaErrorMemoryAllocation (2)".
  [[nodiscard]] std::string text() const;

  /// The error that a user gets for it while troupe was `doing` something.
  [[nodiscard]] error as_error(std::string_view doing) const;
};

enum class memory_kind { main, pinned };

/// Where one end of a copy or a fill lies. Not every driver can tell from the address.
enum class side { device, host };

struct direction {
  side to;
  side from;
};

/// Whose streams can wait for a device's events.
enum class event_reach { no_events, own_device, same_kind };

using native_stream = void*;
using native_event = void*;
using native_graph = void*; ///< Ready to launch.

struct driver_traits : device_properties {
  std::size_t page_bytes = 0; ///< The unit of `map`; zero without virtual memory.
  bool asynchronous = false;  ///< Streams run behind the host.
  bool free_waits = false;    ///< `free` waits for all the work on the device.
  bool graphs = false;
  event_reach events = event_reach::same_kind; ///< If it is asynchronous.
  bool separate_fast_memory = false; ///< It comes from `allocate_fast`, and not from the heaps.
  std::size_t fast_page_bytes = 1;   ///< What the driver rounds it up to.
};

/// What the driver can say of a stream, whoever made it.
struct stream_facts {
  native_stream native = nullptr; ///< The name for it that every thread understands.
  bool per_thread = false;        ///< There is no such name, and nothing below is known.
  bool capturing = false;         ///< Its id and its device may not be asked for now.
  std::uint64_t id = 0;           ///< Unlike `native`, never used for another stream.
  bool foreign = false;        ///< It belongs to another device, or to another context of this one.
  bool may_be_foreign = false; ///< The driver cannot tell.
  bool can_capture = false;
};

/// The seam between troupe and one open device. Any thread may call it once the device is current
/// there.
class driver {
public:
  virtual ~driver() = default;

  [[nodiscard]] virtual const driver_traits& traits() const noexcept = 0;

  /// Makes the device current on one of the runtime's threads, whose calls then disturb no capture.
  virtual status activate() = 0;

  /// Does the same on a caller's thread, and undoes it. `former` is for the driver's own use.
  virtual status enter(int& /*former*/) { return {}; }
  virtual void leave(int /*former*/) noexcept {}

  // Segments, aligned to 256 bytes.
  virtual status allocate(memory_kind kind, std::size_t bytes, void*& address) = 0;
  virtual status free(memory_kind kind, void* address) = 0;

  // Virtual memory, in whole pages. A `map` that fails maps nothing.
  virtual status reserve(std::size_t bytes, void*& address) = 0;
  virtual status unreserve(void* address, std::size_t bytes) = 0;
  virtual status map(void* address, std::size_t bytes) = 0;
  virtual status unmap(void* address, std::size_t bytes) = 0;

  // Streams. A copy or a fill takes its place in the stream's order, and may block until then.
  virtual status create_stream(int priority, native_stream& stream) = 0;
  virtual status destroy_stream(native_stream stream) = 0;
  virtual status copy(native_stream stream, void* to, const void* from, std::size_t bytes,
                      direction way) = 0;
  virtual status fill(native_stream stream, void* to, int byte, std::size_t bytes, side where) = 0;

  /// Fast memory of a separate kind, aligned to 64 bytes at least. It is freed as main memory.
  virtual status allocate_fast(std::size_t /*bytes*/, void*& /*address*/) {
    return {status::unsupported};
  }

  /// Asks the cache to keep a range for the stream's later work, or nothing if there are no bytes.
  /// `total_bytes` is what all the device's streams now ask for.
  virtual status keep_in_cache(native_stream, void* /*address*/, std::size_t /*bytes*/,
                               std::size_t /*total_bytes*/) {
    return {};
  }

  // The rest is for asynchronous drivers alone.

  /// Takes the error that a task's launches left behind on this thread.
  virtual status take_launch_error() { return {}; }
  virtual int peek_launch_error() { return 0; }
  virtual status describe_stream(native_stream, stream_facts&) { return {status::unsupported}; }
  virtual status wait_for_device() { return {status::unsupported}; }
  virtual status wait_for_stream(native_stream) { return {status::unsupported}; }
  virtual status create_event(native_event&) { return {status::unsupported}; }
  virtual status destroy_event(native_event) { return {status::unsupported}; }
  virtual status record(native_event, native_stream) { return {status::unsupported}; }
  virtual status order_after(native_stream, native_event) { return {status::unsupported}; }
  virtual status wait_for_event(native_event) { return {status::unsupported}; }

  // Graphs. The graph of a capture is null if nothing was captured.
  virtual bool is_capturing(native_stream) { return false; }
  virtual status begin_capture(native_stream) { return {status::unsupported}; }
  virtual status end_capture(native_stream, native_graph&) { return {status::unsupported}; }
  virtual status launch_graph(native_stream, native_graph) { return {status::unsupported}; }
  virtual status destroy_graph(native_graph) { return {status::unsupported}; }

  // Other devices of the same back end, by index.

  /// `unsupported` unless there is a direct path both ways. It does not touch the peer.
  virtual status find_path(int /*peer*/) { return {status::unsupported}; }

  /// Opens the direct path between this device and `peer`, in one direction; `unsupported` if there
  /// is none. Mapped pages must also be shared one by one.
  virtual status reach_peer(int /*peer*/) { return {status::unsupported}; }
  virtual status share_pages(int /*peer*/, void*, std::size_t) { return {status::unsupported}; }

  /// Goes through the host where there is no direct path.
  virtual status copy_between(native_stream, void* /*to*/, int /*to_device*/, const void* /*from*/,
                              int /*from_device*/, std::size_t) {
    return {status::unsupported};
  }
};

/// A vendor's library, loaded and known to have devices.
class backend {
public:
  virtual ~backend() = default;

  [[nodiscard]] virtual int device_count() const noexcept = 0;

  /// Throws `error` if the device cannot be used. The driver must not outlive this.
  virtual std::unique_ptr<driver> open(int index) = 0;
};

} // namespace troupe::detail
