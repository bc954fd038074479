#pragma once

// Keeps a sparse buffer's pages under the arrays that lie on them.
//
// An array, and a Python task that may yet make one, has a pin on its range. A decommit that
// overlaps pins is put off until those have gone. Later pins cannot prolong that: a new array is
// refused there, unless its task was submitted before the decommit. All of this needs the GIL.

#include "troupe/device.hpp"

#include <memory>
#include <vector>

namespace troupe::python {

struct buffer_state;
struct deferred_decommit;

struct range_pin {
  range part;
  std::vector<std::shared_ptr<deferred_decommit>> delays;
};

struct range_pins {
  std::vector<std::weak_ptr<range_pin>> live;
  std::vector<std::weak_ptr<deferred_decommit>> deferred;
};

/// Pins a range, committed or not. Null unless the buffer is sparse.
[[nodiscard]] std::shared_ptr<range_pin> pin_range(buffer_state& target, range part);

/// The same for an array, or throws `invalid_argument` unless it is all committed. `of_task` is the
/// pin of the task that makes it, or null.
[[nodiscard]] std::shared_ptr<range_pin> pin_committed(buffer_state& target, range part,
                                                       const range_pin* of_task);

} // namespace troupe::python
