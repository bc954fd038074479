#pragma once

#include "python/host/buffer.hpp"
#include "python/host/task.hpp"

#include <nanobind/ndarray.h>

#include <memory>
#include <vector>

namespace troupe::python {

/// What a view and those that are made from it lie in. A task's is released when the task returns.
struct view_source {
  void release() noexcept {
    pin.reset();
    buffer.reset();
  }

  std::shared_ptr<buffer_state> buffer; ///< Null for a whole region.
  std::shared_ptr<const task_context> task{};
  std::shared_ptr<range_pin> pin{};
};

struct element_type {
  const char* name;
  nb::dlpack::dtype_code code;
  std::uint8_t bytes;
};

/// Python's `View`. It only describes bytes. Each array that is made from it borrows them anew.
struct view_handle {
  /// Throws `invalid_argument` if its task has returned, or if it stands for a region.
  [[nodiscard]] const std::shared_ptr<buffer_state>& buffer() const;

  std::shared_ptr<view_source> source;
  range part; ///< In bytes, from the start of the buffer.
  const element_type* element;
  std::vector<std::size_t> shape;
  bool read_only;
};

/// The bytes of an access, for a task that has yet to begin. `buffer` is null for a region.
[[nodiscard]] view_handle view_for_task(std::shared_ptr<buffer_state> buffer, range part,
                                        access_mode mode);

/// DLPack's type and number for a place. Pinned memory goes as the CPU's, which all consumers take.
[[nodiscard]] std::pair<int, int> dlpack_device_of(place where);

/// An object with DLPack and the buffer protocol, which keeps the view's memory alive and resident.
/// `consumer` is the stream as `__dlpack__` names it.
[[nodiscard]] nb::object export_array(const view_handle& view,
                                      std::optional<std::intptr_t> consumer);

/// For a class that has the method `_host_array`.
[[nodiscard]] const PyType_Slot* buffer_protocol_slots() noexcept;

} // namespace troupe::python
