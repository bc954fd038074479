// Memory that the driver will not take back.

#include "tests/support/expect.hpp"
#include "tests/support/simulated.hpp"
#include "troupe/troupe.hpp"

#include <cuda_runtime_api.h>

namespace troupe::testing {
namespace {

TEST(refused_free, a_page_that_stays_mapped_stays_reserved) {
  reset_simulator({});
  runtime rt{{.limit = 512 * mib, .log_level = log_level::off}}; // So that it maps page by page.
  const device gpu = rt.device("cuda:0");
  const stream s = gpu.make_stream();
  const buffer staying = s.allocate(2 * mib);
  (void)s.allocate(6 * mib);
  sim::fail_call("cuMemUnmap", cudaErrorInvalidValue, 1);
  EXPECT_EQ(gpu.trim().get(), 4 * mib);
  EXPECT_EQ(gpu.stats().reserved_bytes, 4 * mib);
  EXPECT_EQ(sim::in_use(0).device_bytes, 4 * mib);
  rt.shutdown();
  sim::reset(); // The page is still there.
}

TEST(refused_free, a_segment_that_stays_allocated_stays_reserved) {
  reset_simulator({});
  runtime rt{{.virtual_memory = false, .log_level = log_level::off}};
  const device gpu = rt.device("cuda:0");
  (void)gpu.allocate(6 * mib);
  sim::fail_call("cudaFree", cudaErrorInvalidValue);
  gpu.trim().get();
  EXPECT_EQ(gpu.stats().reserved_bytes, 6 * mib);
  EXPECT_EQ(sim::in_use(0).device_bytes, 6 * mib);
  rt.shutdown();
  sim::reset();
}

} // namespace
} // namespace troupe::testing
