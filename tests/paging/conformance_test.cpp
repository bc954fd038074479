// A part of the conformance suite, so that it runs on every back end.

#include "tests/conformance/conformance.hpp"

namespace troupe::testing {
namespace {

TEST_P(conformance, a_device_pages_if_and_only_if_it_has_virtual_memory) {
  if (dev.properties().virtual_memory) {
    EXPECT_EQ(contents(s1, dev.make_region("model").allocate(kib)), bytes(kib, 0));
    EXPECT_NO_THROW(s1.allocate_sparse(unit).commit({{0, kib}}).get());
  } else {
    EXPECT_ERROR(dev.make_region("model"), not_supported, to_string(dev.place()));
    EXPECT_ERROR(s1.allocate_sparse(unit), not_supported, to_string(dev.place()));
  }
}

} // namespace
} // namespace troupe::testing
