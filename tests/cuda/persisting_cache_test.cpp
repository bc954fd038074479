// The L2 window, through the driver's seam.

#include "devices/cuda/cuda.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/simulated.hpp"

#include <cuda_runtime_api.h>

namespace troupe::testing {
namespace {

using detail::status;

class l2_window : public ::testing::Test {
protected:
  void start(const sim::settings& machine = {}) {
    reset_simulator(machine);
    library = detail::load_cuda({});
    gpu = library->open(0);
    ASSERT_TRUE(gpu->allocate(detail::memory_kind::main, 64 * mib, block));
    ASSERT_TRUE(gpu->create_stream(0, first) && gpu->create_stream(0, second));
  }

  void TearDown() override {
    (void)gpu->destroy_stream(first);
    (void)gpu->destroy_stream(second);
    (void)gpu->free(detail::memory_kind::main, block);
    expect_simulator_clean();
  }

  status::code_type keep(void* stream, std::size_t mebibytes, std::size_t total) {
    return gpu->fast_memory()->keep_in_cache(stream, block, mebibytes * mib, total * mib).code;
  }

  [[nodiscard]] sim::cache_window window(std::size_t mebibytes, float hit_ratio = 1) const {
    return {block, mebibytes * mib, hit_ratio};
  }

  static std::size_t set_aside() { return sim::cache_of(0).set_aside_bytes / mib; }

  static void host_sets_aside(std::size_t mebibytes) {
    ASSERT_EQ(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, mebibytes * mib), cudaSuccess);
  }

  std::unique_ptr<detail::backend> library;
  std::unique_ptr<detail::driver> gpu;
  void* block = nullptr;
  void* first = nullptr;
  void* second = nullptr;
};

TEST_F(l2_window, the_set_aside_follows_the_streams_and_goes_with_the_last) {
  start();
  EXPECT_EQ(gpu->traits().fast_memory_bytes, 30 * mib);
  EXPECT_EQ(keep(first, 8, 8), status::ok);
  EXPECT_EQ(keep(second, 4, 12), status::ok);
  EXPECT_EQ(sim::window_of(first), window(8));
  EXPECT_EQ(sim::window_of(second), window(4));
  EXPECT_EQ(set_aside(), 12U);

  EXPECT_EQ(keep(first, 0, 4), status::ok);
  EXPECT_EQ(sim::window_of(first), sim::cache_window{});
  EXPECT_EQ(sim::cache_of(0), (sim::cache_state{4 * mib, 0}));
  EXPECT_EQ(keep(second, 0, 0), status::ok);
  EXPECT_EQ(sim::cache_of(0), (sim::cache_state{0, 1}));
}

TEST_F(l2_window, streams_together_stay_within_what_the_driver_grants) {
  start({.cache = {.granted_bytes = 12 * mib}});
  EXPECT_EQ(keep(first, 8, 8), status::ok);
  EXPECT_EQ(keep(second, 32, 40), status::ok);
  EXPECT_EQ(sim::window_of(first), window(8));
  EXPECT_EQ(sim::window_of(second), window(32, 0.125F));

  EXPECT_EQ(keep(first, 4, 36), status::unsupported);
  EXPECT_EQ(sim::window_of(first), sim::cache_window{});
}

TEST_F(l2_window, is_cut_to_the_largest_that_the_device_allows) {
  start({.cache = {.window_bytes = 4 * mib}});
  EXPECT_EQ(keep(first, 16, 16), status::ok);
  EXPECT_EQ(sim::window_of(first), window(4));
}

TEST_F(l2_window, leaves_the_host_what_it_set_aside_before_or_since) {
  start();
  host_sets_aside(6);
  EXPECT_EQ(keep(first, 4, 4), status::ok);
  EXPECT_EQ(set_aside(), 6U);
  EXPECT_EQ(keep(first, 10, 10), status::ok);
  EXPECT_EQ(keep(first, 0, 0), status::ok);
  EXPECT_EQ(set_aside(), 6U);

  EXPECT_EQ(keep(first, 10, 10), status::ok);
  host_sets_aside(20);
  EXPECT_EQ(keep(first, 24, 24), status::ok);
  EXPECT_EQ(keep(first, 0, 0), status::ok);
  EXPECT_EQ(set_aside(), 20U);
}

TEST_F(l2_window, makes_do_with_a_set_aside_that_is_fixed) {
  start({.cache = {.mode = sim::cache_settings::fixed, .granted_bytes = 4 * mib}});
  EXPECT_EQ(keep(first, 8, 8), status::ok);
  EXPECT_EQ(sim::window_of(first), window(8, 0.5F));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(l2_window, is_unsupported_where_the_driver_refuses_a_set_aside) {
  start({.cache = {.mode = sim::cache_settings::absent}});
  EXPECT_EQ(keep(first, 8, 8), status::unsupported);
  EXPECT_EQ(keep(first, 0, 0), status::ok);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(l2_window, needs_compute_capability_8) {
  start({.compute_major = 7});
  EXPECT_EQ(gpu->traits().fast_memory_bytes, 0U);
  EXPECT_EQ(keep(first, 8, 8), status::unsupported);
  EXPECT_EQ(keep(first, 0, 0), status::ok);
  EXPECT_EQ(sim::calls("cudaStreamSetAttribute"), 0U);
}

TEST_F(l2_window, does_not_hide_a_fault) {
  start();
  sim::fail_call("cudaDeviceSetLimit", cudaErrorIllegalAddress);
  EXPECT_EQ(keep(first, 8, 8), status::lost);
}

} // namespace
} // namespace troupe::testing
