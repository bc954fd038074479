// Runs the conformance suite on each generation of XPU, over the stand-in library.

#include "tests/conformance/conformance.hpp"
#include "tests/xpu/cards.hpp"

namespace troupe::testing {
namespace {

generation generation_under_test(std::string_view suite) {
  if (suite.starts_with("kl1"))
    return generation::kl1;
  return suite.starts_with("kl2") ? generation::kl2 : generation::kl3;
}

} // namespace

void conformance::SetUp() {
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  const generation cards = generation_under_test(test.test_suite_name());
  xpu_library = install_xpus(cards);
  has_events = cards != generation::kl1;
  start();
}

void conformance::TearDown() {
  stop();
  expect_simulator_clean();
}

// An XPU has no virtual memory, and the shortcut is the same on every card.
#define TROUPE_RUN_CONFORMANCE_ON_XPU(prefix, shortcut)                                            \
  INSTANTIATE_TEST_SUITE_P(prefix, conformance,                                                    \
                           ::testing::Values(setup{"xpu:0", false, shortcut}),                     \
                           [](const auto&) { return (shortcut) ? "shortcut" : "messages"; })

TROUPE_RUN_CONFORMANCE_ON_XPU(kl1_standin, true);
TROUPE_RUN_CONFORMANCE_ON_XPU(kl2_standin, true);
TROUPE_RUN_CONFORMANCE_ON_XPU(kl3_standin, false);

} // namespace troupe::testing
