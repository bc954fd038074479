// Looks for each function that the CUDA back end loads in NVIDIA's own libraries.
//
//   troupe_real_symbols LIBCUDART LIBCUDA

#include "devices/cuda/api.hpp"
#include "tests/support/real_library.hpp"

#include <iostream>
#include <type_traits>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: troupe_real_symbols LIBCUDART LIBCUDA\n";
    return 2;
  }
  troupe::testing::real_library runtime{argv[1]};
  troupe::testing::real_library driver{argv[2]};

#define TROUPE_EXPECT(name) runtime.expect(#name, TROUPE_DECLARED_NAME(name));
#define TROUPE_EXPECT_SHARED(ours, cuda, hip) runtime.expect(#cuda, TROUPE_DECLARED_NAME(cuda));
  TROUPE_GPU_FUNCTIONS(TROUPE_EXPECT_SHARED)
  TROUPE_CUDA_RUNTIME_FUNCTIONS(TROUPE_EXPECT)
#undef TROUPE_EXPECT_SHARED
#undef TROUPE_EXPECT

#define TROUPE_EXPECT(name, version)                                                               \
  static_assert(std::is_same_v<PFN_##name##_v##version, decltype(&(name))>);                       \
  driver.expect(#name);                                                                            \
  driver.expect(TROUPE_DECLARED_NAME(name));
  TROUPE_CUDA_DRIVER_FUNCTIONS(TROUPE_EXPECT)
#undef TROUPE_EXPECT

  return runtime.complete() && driver.complete() ? 0 : 1;
}
