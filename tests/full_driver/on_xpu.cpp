#include "tests/full_driver/full_driver.hpp"
#include "tests/xpu/cards.hpp"
#include "troupe/xpu.hpp"

namespace troupe::testing {
namespace {

config install(const sim::settings& machine) {
  return {.device = "xpu:0", .xpu_library = install_xpus(generation::kl3, machine)};
}

const stand_in kl3{
    "kl3", install, [](task& t) { xpu::context(t); }, "xpu_malloc", "xpu_event_create", false};

} // namespace

INSTANTIATE_TEST_SUITE_P(xpu, full_driver, ::testing::Values(kl3), name_of);

} // namespace troupe::testing
