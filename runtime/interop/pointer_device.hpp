#pragma once

#include "runtime/interop/pointer_table.hpp"
#include "troupe/device.hpp"

#include <cstddef>

namespace troupe::detail {

/// A device as the C interface sees it: buffers known by their addresses, and streams by the
/// driver's handles. Thread-safe.
class pointer_device {
public:
  explicit pointer_device(device opened);

  [[nodiscard]] const device& handle() const noexcept { return device_; }

  /// Waits for queued work rather than throw `would_block`.
  [[nodiscard]] void* allocate(std::size_t bytes, void* native);

  /// Returns whether the pointer was a live allocation.
  bool free(void* pointer) noexcept { return live_.take(pointer).has_value(); }

  /// Null unless the pointer is a live allocation.
  [[nodiscard]] const buffer* find(void* pointer) noexcept { return live_.find(pointer); }

  /// Keeps a buffer of any device, once it is dropped, until one of this one's streams is through.
  void keep_for(const buffer& used, void* native);

  [[nodiscard]] bool knows(void* native) noexcept;
  void forget(void* native);

  std::size_t trim();

private:
  const stream& adopted(void* native);
  void refuse_capture(void* native, const char* doing) const;
  void outwait_work(const char* doing) const;

  device device_;
  pointer_table<buffer> live_;
  pointer_table<stream> streams_; ///< Adopting one again would be a message to the device actor.
};

} // namespace troupe::detail
