// Runs the conformance suite on the HIP back end over the stand-in library.

#include "tests/conformance/conformance.hpp"
#include "tests/hip/hip_backend.hpp"

namespace troupe::testing {

void conformance::SetUp() {
  launch_with_hip();
  reset_simulator({.serial_host_functions = false}); // Each hold stands for a kernel.
  start();
}

void conformance::TearDown() {
  stop();
  expect_simulator_clean();
}

// It has segments whatever the setting says.
INSTANTIATE_TEST_SUITE_P(hip_standin, conformance,
                         ::testing::Values(setup{"hip:0", true, true}, setup{"hip:0", true, false}),
                         [](const auto& run) {
                           return std::get<2>(run.param) ? "shortcut" : "messages";
                         });

} // namespace troupe::testing
