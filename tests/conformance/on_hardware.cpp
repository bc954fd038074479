// Runs the suite on a real GPU. Without one it exits with 77, which CTest shows as a skip.

#include "tests/conformance/conformance.hpp"

namespace troupe::testing {

void conformance::SetUp() {
  start();
}

void conformance::TearDown() {
  stop();
}

TROUPE_RUN_CONFORMANCE_ON(cuda, "cuda:0");

} // namespace troupe::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  try {
    std::cout << "Running on " << troupe::runtime{}.device("cuda:0").properties().name << '\n';
  } catch (const troupe::error& why) {
    std::cout << "Skipped: " << why.what() << '\n';
    return 77;
  }
  return RUN_ALL_TESTS();
}
