#pragma once

#include "tests/cuda/cuda_backend.hpp"
#include "tests/cuda/host_stream.hpp"

#include <cstdint>
#include <thread>

namespace troupe::testing {

/// A stream of troupe's, and one that another library launches on.
class two_streams : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    gpu = open("cuda:0", {.limit = 64 * mib, .pinned_limit = 64 * mib});
    own = gpu.make_stream();
    theirs.emplace();
  }

  void TearDown() override {
    rt.reset();
    theirs.reset();
    cuda_backend::TearDown();
  }

  [[nodiscard]] cudaStream_t own_native() const { return static_cast<cudaStream_t>(own.native()); }

  device gpu;
  stream own;
  std::optional<host_stream> theirs;
};

/// Holds a stream until one more call to `function` has begun, so that only a wait gets past it.
[[nodiscard]] inline std::jthread hold_until_call(void* native, const char* function) {
  sim::hold(native);
  return std::jthread{[=, count = sim::calls(function) + 1] {
    sim::await_calls(function, count);
    sim::release(native);
  }};
}

} // namespace troupe::testing
