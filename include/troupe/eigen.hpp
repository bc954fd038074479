#pragma once

/// @file
/// Opt-in: needs Eigen's headers.

#include "troupe/error.hpp"
#include "troupe/task.hpp"

#include <unsupported/Eigen/CXX11/Tensor>

namespace troupe::eigen {

/// The Eigen device of a CPU stream; it computes on the stream's own thread.
/// Throws `not_supported` on any other stream, whose memory it could not touch.
inline Eigen::DefaultDevice& device(task& t) {
  if (t.place().kind != device_kind::cpu)
    throw error{errc::not_supported,
                "eigen::device needs a CPU stream, but this task runs on " + to_string(t.place())};
  return t.resource<Eigen::DefaultDevice>();
}

} // namespace troupe::eigen
