#pragma once

#include "troupe/hip/stream.hpp"

namespace troupe::detail {

struct hip_handle : gpu_handle {
  using stream_type = hipStream_t;
  static stream_type stream_of(task& t) { return hip::stream(t); }
};

} // namespace troupe::detail
