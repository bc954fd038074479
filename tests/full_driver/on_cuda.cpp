#include "tests/full_driver/full_driver.hpp"
#include "troupe/cuda/blas.hpp"

namespace troupe::testing {
namespace {

template <bool Pages>
stand_in cuda_with(const char* name) {
  const auto install = [](const sim::settings& machine) {
    reset_simulator(machine);
    return config{.device = "cuda:0", .virtual_memory = Pages};
  };
  return {name, install, [](task& t) { cuda::blas(t); }, "cublasCreate", "cudaEventCreateWithFlags",
          true};
}

} // namespace

INSTANTIATE_TEST_SUITE_P(cuda, full_driver,
                         ::testing::Values(cuda_with<true>("pages"), cuda_with<false>("segments")),
                         name_of);

} // namespace troupe::testing
