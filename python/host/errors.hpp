#pragma once

// Carries failures between troupe's errors and Python's exceptions. All of it needs the GIL.

#include "python/host/gil.hpp"
#include "troupe/error.hpp"

#include <string>

namespace troupe::python {

/// An instance of the code's class. If a task's exception led to it, that is its `__cause__`.
[[nodiscard]] nb::object exception_for(const error& why);

/// What a task throws for the exception that its function raised. Any thread may destroy it. With
/// `keeps_cause` it has the exception, whose traceback is turned into a note.
[[nodiscard]] std::exception_ptr failure_for(const nb::python_error& raised, bool keeps_cause);

[[noreturn]] inline void refuse(const std::string& reason) {
  throw error{errc::invalid_argument, reason};
}

} // namespace troupe::python
