// A program that has loaded CUDA 12's runtime, as PyTorch up to 2.10 does.

#include "tests/doubles/sim/control.hpp"
#include "troupe/troupe.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

namespace troupe::testing {
namespace {

TEST(loaded_runtime, is_used_although_it_is_of_another_version) {
  ASSERT_NE(dlopen("libcudart.so.12", RTLD_LAZY | RTLD_NOLOAD), nullptr);
  const runtime rt;
  const buffer taken = rt.device("cuda:0").allocate(1);
  EXPECT_NE(sim::in_use(0).device_bytes, 0U);
  EXPECT_EQ(dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

} // namespace
} // namespace troupe::testing
