#pragma once

#include "tests/support/expect.hpp"
#include "tests/support/launch.hpp"
#include "tests/support/simulated.hpp"
#include "troupe/hip/stream.hpp"
#include "troupe/troupe.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace troupe::testing {

inline void launch_with_hip() {
  using body = std::function<void()>;
  on_hip.fill = [](void* on, void* to, std::uint8_t value, std::size_t count) {
    hip::check(hipMemsetAsync(to, value, count, static_cast<hipStream_t>(on)), "hipMemsetAsync");
  };
  on_hip.copy = [](void* on, void* to, const void* from, std::size_t count) {
    hip::check(hipMemcpyAsync(to, from, count, hipMemcpyDefault, static_cast<hipStream_t>(on)),
               "hipMemcpyAsync");
  };
  on_hip.call = [](void* on, body fn) {
    const auto call_once = [](hipStream_t, hipError_t, void* copy) {
      (*std::unique_ptr<body>{static_cast<body*>(copy)})();
    };
    hip::check(
        hipStreamAddCallback(static_cast<hipStream_t>(on), call_once, new body{std::move(fn)}, 0),
        "hipStreamAddCallback");
  };
}

/// The real HIP back end over the stand-in, with one stream on the first GPU.
class hip_backend : public ::testing::Test {
protected:
  void SetUp() override {
    launch_with_hip();
    reset_simulator({.serial_host_functions = false});
    gpu = rt.emplace().device("hip:0");
    s = gpu.make_stream();
  }

  void TearDown() override {
    rt.reset();
    for (hipStream_t each : host_streams)
      EXPECT_EQ(hipStreamDestroy(each), hipSuccess);
    expect_simulator_clean();
  }

  /// A stream that the host owns until the test ends. Making one leaves its device current.
  hipStream_t host_stream(int index = 0) {
    hipStream_t made = nullptr;
    hip::check(hipSetDevice(index), "hipSetDevice");
    hip::check(hipStreamCreateWithPriority(&made, hipStreamNonBlocking, 0), "hipStreamCreate");
    return host_streams.emplace_back(made);
  }

  std::optional<runtime> rt;
  device gpu;
  stream s;
  std::vector<hipStream_t> host_streams;
};

} // namespace troupe::testing
