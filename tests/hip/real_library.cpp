// Checks the HIP back end against AMD's own library. It prints nothing if all is well.
//
//   troupe_real_hip symbols|absence LIBAMDHIP64

#include "tests/support/real_library.hpp"

#include "devices/hip/api.hpp"
#include "troupe/troupe.hpp"

#include <filesystem>
#include <iostream>
#include <string_view>

namespace {

constexpr int exit_skipped = 77;

int has_every_symbol(const char* path) {
  troupe::testing::real_library runtime{path};
#define TROUPE_EXPECT(name) runtime.expect(#name, TROUPE_DECLARED_NAME(name));
#define TROUPE_EXPECT_SHARED(ours, cuda, hip) runtime.expect(#hip, TROUPE_DECLARED_NAME(hip));
  TROUPE_GPU_FUNCTIONS(TROUPE_EXPECT_SHARED)
  TROUPE_HIP_FUNCTIONS(TROUPE_EXPECT)
#undef TROUPE_EXPECT_SHARED
#undef TROUPE_EXPECT
  return runtime.complete() ? 0 : 1;
}

int explains_the_absence_of_a_gpu(const char* path) {
  if (std::filesystem::exists("/dev/kfd") || std::filesystem::exists("/dev/dxg"))
    return exit_skipped;
  troupe::runtime rt{{.hip_library = path}};
  for (const troupe::place& listed : rt.devices())
    if (listed.kind == troupe::device_kind::hip)
      std::cerr << to_string(listed) << " is listed\n";
  try {
    (void)rt.device("hip:0");
  } catch (const troupe::error& why) {
    if (std::string_view{why.what()}.find("driver is not loaded") != std::string_view::npos)
      return 0;
    std::cerr << why.what() << '\n';
  }
  return 1;
}

} // namespace

int main(int argc, char** argv) {
  const std::string_view check = argc == 3 ? argv[1] : "";
  if (check == "symbols")
    return has_every_symbol(argv[2]);
  if (check == "absence")
    return explains_the_absence_of_a_gpu(argv[2]);
  std::cerr << "usage: troupe_real_hip symbols|absence LIBAMDHIP64\n";
  return 2;
}
