#pragma once

// The C interface on the stand-in. c_program.c has the CPU.

#include "tests/support/expect.hpp"
#include "tests/support/simulated.hpp"
#include "troupe/troupe.h"

#include <cuda_runtime_api.h>

namespace troupe::testing {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0) << troupe_last_error()

/// Like those of PyTorch's pool, it is never destroyed.
inline cudaStream_t pool_stream(int device = 0) {
  cudaStream_t made = nullptr;
  EXPECT_OK(cudaSetDevice(device));
  EXPECT_OK(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  EXPECT_OK(cudaSetDevice(0));
  return made;
}

inline void wait_stream(cudaStream_t waiter, cudaStream_t earlier) {
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  EXPECT_OK(cudaEventRecord(event, earlier));
  EXPECT_OK(cudaStreamWaitEvent(waiter, event, 0));
  EXPECT_OK(cudaEventDestroy(event));
}

/// Two do not fit under the limit. It leaves room to align it in a segment that the driver has
/// aligned to only 256 bytes.
inline constexpr std::size_t most_of_limit = 40 * mib - kib;

/// A tensor's block is larger only by the padding that such a segment needs.
inline auto block_for(std::size_t bytes) {
  return ::testing::AnyOf(bytes, bytes + 256);
}

inline void torch_free(void* pointer) {
  troupe_torch_free(pointer, 0, 0, nullptr);
}

class c_interface : public ::testing::Test {
protected:
  void SetUp() override {
    std::cout << "TROUPE_SIM_SEED=" << sim::seed() << std::endl;
    setenv("TROUPE_LIMIT", "64MiB", /*overwrite=*/1);
    setenv("TROUPE_HOLD_BACK_MS", "600000", /*overwrite=*/1);
    EXPECT_OK(cudaSetDevice(0));
    EXPECT_OK(troupe_open_device("cuda:0", &gpu));
  }

  void TearDown() override {
    troupe_torch_empty_cache();
    EXPECT_EQ(stats().reserved_bytes, 0U);
    EXPECT_THAT(sim::take_violations(), IsEmpty());
  }

  [[nodiscard]] troupe_stats stats() const {
    troupe_stats now{};
    EXPECT_OK(troupe_get_stats(gpu, &now, sizeof now));
    return now;
  }

  troupe_device* gpu = nullptr;
};

} // namespace troupe::testing
