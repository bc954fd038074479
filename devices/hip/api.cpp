#include "devices/hip/api.hpp"

#include "devices/shared_library.hpp"

#include <dlfcn.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <cerrno>

namespace troupe::detail {
namespace {

/// Unlike CUDA's, HIP's "unknown error" and "context is destroyed" are everyday refusals.
status::code_type classify(hipError_t code) {
  switch (code) {
  case hipErrorOutOfMemory:
    return status::out_of_memory;
  case hipErrorNotSupported:
    return status::unsupported;
  case hipErrorDeinitialized:
  case hipErrorECCNotCorrectable:
  case hipErrorIllegalAddress:
  case hipErrorLaunchTimeOut:
  case hipErrorAssert:
  case hipErrorLaunchFailure:
    return status::lost;
  default:
    return status::failed;
  }
}

/// Any of these versions will do, since troupe passes HIP no structure.
std::vector<std::string> candidates(const std::string& library) {
  if (!library.empty())
    return {library};
  std::vector<std::string> names;
  for (const char* folder : {"", "/opt/rocm/lib/"})
    for (const int major : {HIP_VERSION_MAJOR, 7, 6, 5})
      names.push_back(fmt::format("{}libamdhip64.so.{}", folder, major));
  return names;
}

/// HIP gives one code for all of these.
const char* why_no_device() {
  if (::access("/dev/kfd", R_OK | W_OK) == 0)
    return "the AMD driver shows no GPU; HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES may hide them";
  return errno == ENOENT ? "the AMD GPU driver is not loaded: there is no /dev/kfd"
                         : "this user may not open the AMD GPU driver's /dev/kfd";
}

/// HIP never frees its record of a thread that has called it. Merely listing the devices must not
/// fail a program that runs under LeakSanitizer, so that ignores this thread while this lives.
class excused_leaks {
public:
  excused_leaks() { call_if_present("__lsan_disable"); }
  excused_leaks(const excused_leaks&) = delete;
  excused_leaks& operator=(const excused_leaks&) = delete;
  ~excused_leaks() { call_if_present("__lsan_enable"); }

private:
  static void call_if_present(const char* name) {
    if (void* function = dlsym(RTLD_DEFAULT, name))
      reinterpret_cast<void (*)()>(function)();
  }
};

} // namespace

hip_api::hip_api(const std::string& library) {
  const excused_leaks of_the_library;
  const shared_library runtime{candidates(library)};
#define TROUPE_LOAD(function, ...) runtime.load((function).address, (function).name);
#define TROUPE_LOAD_OWN(function) TROUPE_LOAD(function, )
  TROUPE_GPU_FUNCTIONS(TROUPE_LOAD)
  TROUPE_HIP_FUNCTIONS(TROUPE_LOAD_OWN)
#undef TROUPE_LOAD_OWN
#undef TROUPE_LOAD

  const status counted = check(count_devices(&device_count), count_devices.name);
  if (counted && device_count > 0)
    return;
  const std::string reason = counted || counted.native_code == hipErrorNoDevice
                                 ? why_no_device()
                                 : "the HIP runtime cannot start";
  throw error{errc::no_such_device,
              counted ? reason : fmt::format("{} [{}]", reason, counted.text())};
}

status hip_api::check(hipError_t result, const char* call) const {
  if (result == hipSuccess)
    return {};
  (void)take_last_error();
  return {classify(result), result, call, error_name(result)};
}

} // namespace troupe::detail
