// Runs the suite on the CPU, and on the CUDA back end over the stand-in library.

#include "tests/paging/paging.hpp"
#include "tests/support/simulated.hpp"

namespace troupe::testing {

void paging::SetUp() {
#ifndef TROUPE_WITH_CUDA
  if (place::parse(std::get<0>(GetParam())).kind == device_kind::cuda)
    GTEST_SKIP() << "troupe was built without the CUDA Toolkit";
#endif
  // Each hold stands for a kernel.
  reset_simulator({.serial_host_functions = false, .remappable_graphs = true});
}

void paging::TearDown() {
  stop();
  expect_simulator_clean();
}

TROUPE_RUN_PAGING_ON(cpu, paging, "cpu");
TROUPE_RUN_PAGING_ON(cuda_standin, paging, "cuda:0");
TROUPE_RUN_PAGING_ON(cuda_standin, gpu_paging, "cuda:0");

} // namespace troupe::testing
