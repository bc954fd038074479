// A GPU that has less than the limit, because another program holds some of it.

#include "tests/cuda/cuda_backend.hpp"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;

class shared_gpu : public cuda_backend, public ::testing::WithParamInterface<bool> {
protected:
  void SetUp() override {
    reset_simulator({.memory_bytes = 64 * mib});
    gpu = open("cuda:0", {.hold_back_time = 1h, .virtual_memory = GetParam()});
    s = gpu.make_stream();
    tenant = gpu.make_budget("tenant", 64 * mib);
  }

  static void* take_for_other(std::size_t size) {
    void* taken = nullptr;
    EXPECT_EQ(cudaSetDevice(0), cudaSuccess);
    EXPECT_EQ(cudaMalloc(&taken, size), cudaSuccess);
    return taken;
  }

  device gpu;
  stream s;
  budget tenant;
};

TEST_P(shared_gpu, a_waiter_is_served_when_the_other_lets_go) {
  void* other = take_for_other(40 * mib);
  EXPECT_ERROR(s.allocate(32 * mib), out_of_memory, "the driver has no more");
  EXPECT_ERROR(s.async_allocate(32 * mib, {.timeout = 5ms}).get(), timed_out, "the driver has");
  future<buffer> waiting = s.async_allocate(32 * mib);
  EXPECT_TRUE(s.async_allocate(mib).get());
  EXPECT_FALSE(waiting.ready());
  cudaFree(other);
  EXPECT_EQ(waiting.get().size(), 32 * mib);
}

TEST_P(shared_gpu, a_reservation_is_granted_only_with_its_memory) {
  void* other = take_for_other(40 * mib);
  future<budget> waiting = tenant.reserve(32 * mib);
  EXPECT_FALSE(s.try_allocate(SIZE_MAX));
  EXPECT_FALSE(waiting.ready());
  cudaFree(other);
  const budget reserved = waiting.get();
  other = take_for_other(32 * mib);
  EXPECT_FALSE(s.try_allocate(kib));
  EXPECT_TRUE(s.try_allocate(32 * mib, reserved));
  cudaFree(other);
}

TEST_P(shared_gpu, a_guaranteed_share_is_filled_when_the_other_lets_go) {
  void* other = take_for_other(64 * mib);
  tenant.set_limit(64 * mib, 32 * mib);
  future<buffer> waiting = s.async_allocate(32 * mib, {.budget = &tenant});
  cudaFree(other);
  EXPECT_TRUE(waiting.get());
  EXPECT_FALSE(s.try_allocate(34 * mib));
}

INSTANTIATE_TEST_SUITE_P(pages_or_segments, shared_gpu, ::testing::Bool());

} // namespace
} // namespace troupe::testing
