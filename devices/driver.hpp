#pragma once

#include "devices/capabilities.hpp"
#include "troupe/device.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>

namespace troupe::detail {

enum class memory_kind { main, pinned };

/// Where one end of a copy or a fill lies. Not every driver can tell from the address.
enum class side { device, host };

struct direction {
  side to;
  side from;
};

struct driver_traits : device_properties {
  std::size_t page_bytes = 0;        ///< The unit of `map`; zero without virtual memory.
  bool unmaps_pages = false;         ///< It can unmap any pages, and not just whole mappings.
  bool asynchronous = false;         ///< Streams run behind the host.
  bool free_waits = false;           ///< `free` waits for all the work on the device.
  bool events_cross_devices = true;  ///< Other devices of its kind can wait for its events.
  bool events_need_stream = false;   ///< A wait for an event reads the stream that recorded it.
  bool separate_fast_memory = false; ///< It comes from `allocate_fast`, and not from the heaps.
  std::uint64_t max_unfinished = UINT64_MAX; ///< Commands that a stream takes without blocking.
  std::size_t fast_page_bytes = 1;           ///< What the driver rounds it up to.
  std::size_t paging_page_bytes = 0;         ///< The unit of `map_frame`.
  std::size_t largest_frame_bytes = 0;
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

  /// Its owner may destroy it unannounced, so the driver is never asked about it. Only a wait for
  /// the whole device shows that its work has finished.
  bool transient = false;
};

/// The seam between troupe and one open device. Any thread may call it once the device is current
/// there.
class driver {
public:
  virtual ~driver() = default;

  [[nodiscard]] virtual const driver_traits& traits() const noexcept = 0;

  /// Makes the device current on one of the runtime's threads, whose calls then disturb no capture.
  virtual status activate() = 0;

  /// Does only what it takes to make it current there again, after a task.
  virtual status reactivate() { return activate(); }

  /// Does as `activate` on a caller's thread, and undoes it. `former` is for the driver's own use.
  virtual status enter(int& /*former*/) { return {}; }
  virtual void leave(int /*former*/) noexcept {}

  // Segments, aligned to 256 bytes.
  virtual status allocate(memory_kind kind, std::size_t bytes, void*& address) = 0;
  virtual status free(memory_kind kind, void* address) = 0;

  // Streams. A copy or a fill takes its place in the stream's order, and may block until then.
  virtual status create_stream(int priority, native_stream& stream) = 0;
  virtual status destroy_stream(native_stream stream) = 0;
  virtual status copy(native_stream stream, void* to, const void* from, std::size_t bytes,
                      direction way) = 0;
  virtual status fill(native_stream stream, void* to, int byte, std::size_t bytes, side where) = 0;

  // The rest is for asynchronous drivers alone.

  /// Takes the error that a task's launches left behind on this thread.
  virtual status take_launch_error() { return {}; }
  virtual int peek_launch_error() { return 0; }
  virtual status describe_stream(native_stream, stream_facts&) { return {status::unsupported}; }
  virtual status wait_for_device() { return {status::unsupported}; }
  virtual status wait_for_stream(native_stream) { return {status::unsupported}; }

  // What it can do besides. Each is null if it cannot, and otherwise lasts as long as the driver.
  virtual capability::virtual_memory* virtual_memory() noexcept { return nullptr; }
  virtual capability::events* events() noexcept { return nullptr; }
  virtual capability::graphs* graphs() noexcept { return nullptr; }
  virtual capability::fast_memory* fast_memory() noexcept { return nullptr; }

  /// Never null if the back end can have more than one device.
  virtual capability::peers* peers() noexcept { return nullptr; }

  bool is_capturing(native_stream stream) {
    return graphs() != nullptr && graphs()->is_stream_capturing(stream);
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
