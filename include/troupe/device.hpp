#pragma once

#include "troupe/buffer.hpp"
#include "troupe/future.hpp"
#include "troupe/place.hpp"
#include "troupe/stats.hpp"
#include "troupe/stream.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

namespace troupe {

struct device_properties {
  std::string name;
  std::size_t memory_bytes = 0;
  bool virtual_memory = false; ///< Whether heaps map pages rather than hold segments.
};

/// One device and all the memory that troupe takes from it. A shared, thread-safe handle.
class TROUPE_API device {
public:
  /// An empty handle, whose other members throw `invalid_argument`.
  device() noexcept = default;

  explicit operator bool() const noexcept { return state_ != nullptr; }
  friend bool operator==(const device&, const device&) = default;

  [[nodiscard]] troupe::place place() const;
  [[nodiscard]] device_properties properties() const;

  /// A new stream with a thread of its own. May wait for the driver. Throws `not_supported` past
  /// 1,024 open streams.
  [[nodiscard]] stream make_stream() const;

  /// The stream that `allocate` uses. Buffers are safe on every stream, wherever they began.
  [[nodiscard]] stream default_stream() const;

  /// Keeps `replacement` open until it is replaced in turn. It must belong to this device.
  void set_default_stream(const stream& replacement) const;

  /// `stream::allocate` and `stream::try_allocate` on the default stream.
  [[nodiscard]] buffer allocate(std::size_t bytes) const;
  [[nodiscard]] std::optional<buffer> try_allocate(std::size_t bytes) const;

  /// Host memory that this device copies to and from asynchronously. Throws as `allocate` does.
  [[nodiscard]] buffer allocate_pinned(std::size_t bytes) const;

  /// Completes when the commands submitted so far to any of its streams have finished.
  [[nodiscard]] future<void> sync() const;

  /// Completes when the blocks that are pending now are back in the cache.
  future<void> drain() const;

  /// Gives idle memory, pinned memory too, back to the driver. Completes with the bytes.
  future<std::size_t> trim() const;

  /// A snapshot. Never waits.
  [[nodiscard]] device_stats stats() const;

private:
  friend detail::handles;

  [[nodiscard]] detail::device_state& state() const;

  std::shared_ptr<detail::device_state> state_;
};

} // namespace troupe
