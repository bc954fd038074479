#pragma once

#include "troupe/cuda/stream.hpp"

namespace troupe::detail {

struct cuda_handle : gpu_handle {
  using stream_type = cudaStream_t;
  static stream_type stream_of(task& t) { return cuda::stream(t); }
};

} // namespace troupe::detail
