// A program that has loaded CUDA 12's runtime, as PyTorch up to 2.10 does.

#include "tests/cuda/cuda_backend.hpp"

#include <dlfcn.h>

namespace troupe::testing {
namespace {

TEST_F(cuda_backend, uses_the_runtime_that_is_loaded_although_it_is_of_another_version) {
  ASSERT_NE(dlopen("libcudart.so.12", RTLD_LAZY | RTLD_NOLOAD), nullptr);
  const stream on = open().make_stream();
  EXPECT_EQ(contents(on, filled(on, kib, 1)), bytes(kib, 1));
  EXPECT_EQ(dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD), nullptr);
}

} // namespace
} // namespace troupe::testing
