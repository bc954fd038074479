#pragma once

#include "python/host/bindings.hpp"
#include "python/host/sparse.hpp"
#include "troupe/device.hpp"

#include <memory>

namespace troupe::python {

/// A buffer, shared by its Python object, its views and the Python tasks that wait to see it. The
/// last of them must hold the GIL.
struct buffer_state {
  sparse_buffer memory; ///< Of any kind. Only the members of a `buffer` work unless it has `pins`.
  troupe::device device;
  bool read_only = false;
  std::unique_ptr<range_pins> pins;
};

/// Python's `Buffer`.
class buffer_handle {
public:
  buffer_handle(buffer memory, device owner);

  /// Throws `invalid_argument` once it is closed. Copy it before you release the GIL.
  [[nodiscard]] const std::shared_ptr<buffer_state>& state() const;

  [[nodiscard]] bool is_closed() const noexcept { return state_ == nullptr; }
  void close() noexcept { state_.reset(); }

private:
  std::shared_ptr<buffer_state> state_;
};

/// Python's `Region`.
struct region_handle : region {
  troupe::device device;
};

using byte_access = typed_access<std::byte>;

/// Throws `invalid_argument` as the library does, and for any change to a read-only buffer.
[[nodiscard]] byte_access make_access(buffer_state& target, access_mode mode, range part = {});

/// Python's `Access`. It keeps its `Buffer` or `Region` object, but not a closed buffer's memory.
struct access_handle {
  /// Throws `invalid_argument` if the buffer has been closed.
  [[nodiscard]] byte_access resolve() const;

  /// Null for a region. Throws as `resolve` does.
  [[nodiscard]] std::shared_ptr<buffer_state> buffer() const;

  nb::object target;
  access_mode mode;
  range part;
};

[[nodiscard]] access_mode mode_named(const std::string& name);

} // namespace troupe::python
