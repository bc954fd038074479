#include "tests/full_driver/full_driver.hpp"
#include "tests/hip/hip_backend.hpp"
#include "troupe/hip/sparse.hpp"

namespace troupe::testing {
namespace {

config install(const sim::settings& machine) {
  launch_with_hip();
  reset_simulator(machine);
  return {.device = "hip:0"};
}

// Not rocBLAS, whose new handle waits for the whole device and so would spoil another capture.
const stand_in rocm{"segments",
                    install,
                    [](task& t) { hip::sparse(t); },
                    "hipsparseCreate",
                    "hipEventCreateWithFlags",
                    true};

} // namespace

INSTANTIATE_TEST_SUITE_P(hip, full_driver, ::testing::Values(rocm), name_of);

} // namespace troupe::testing
