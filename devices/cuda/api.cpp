#include "devices/cuda/api.hpp"

#include "devices/shared_library.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>

namespace troupe::detail {
namespace {

/// Faults that leave the context unusable until the process ends. The runtime and the driver number
/// them alike. They are numbers here because older toolkits lack some of the names.
constexpr std::array sticky_codes{214, 220, 226, 700, 702, 710, 714, 715,
                                  716, 717, 718, 719, 721, 810, 911, 999};

/// A version of the driver interface in which every function has the signature that we declare.
constexpr unsigned driver_interface = 12000;

status::code_type classify(int code) {
  if (code == cudaErrorMemoryAllocation)
    return status::out_of_memory;
  if (code == cudaErrorNotSupported)
    return status::unsupported;
  if (code == cudaErrorStreamCaptureUnsupported || code == cudaErrorCapturedEvent)
    return status::in_capture;
  const bool sticky = std::ranges::find(sticky_codes, code) != sticky_codes.end();
  return sticky || code == cudaErrorCudartUnloading ? status::lost : status::failed;
}

/// The functions that troupe calls are the same in each of these, from 12.5 on.
constexpr std::array runtime_majors{13, 12};

std::string soname_of(int major) {
  return fmt::format("libcudart.so.{}", major);
}

/// A runtime that the process has loaded goes first, since it is sure to suit the driver.
std::vector<std::string> candidates(const std::string& library) {
  if (!library.empty())
    return {library};
  const std::string built_for = soname_of(CUDART_VERSION / 1000);
  std::vector<std::string> names{built_for, "/usr/local/cuda/lib64/" + built_for};
  for (const int major : runtime_majors)
    if (shared_library::is_loaded_with(soname_of(major), "cudaGetDriverEntryPointByVersion"))
      names.push_back(soname_of(major));
  return names;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

} // namespace

cuda_api::cuda_api(const std::string& library) {
  const shared_library cudart{candidates(library)};
#define TROUPE_LOAD(function, ...) cudart.load((function).address, (function).name);
#define TROUPE_LOAD_OWN(function) TROUPE_LOAD(function, )
  TROUPE_GPU_FUNCTIONS(TROUPE_LOAD)
  TROUPE_CUDA_RUNTIME_FUNCTIONS(TROUPE_LOAD_OWN)
#undef TROUPE_LOAD_OWN
#undef TROUPE_LOAD

  find_devices();

#define TROUPE_LOAD(name, version)                                                                 \
  (name).address = reinterpret_cast<PFN_##name##_v##version>(driver_function(#name));
  TROUPE_CUDA_DRIVER_FUNCTIONS(TROUPE_LOAD)
#undef TROUPE_LOAD
  stream_contexts.address = reinterpret_cast<PFN_cuStreamGetCtx_v12050>(
      find_driver_function(stream_contexts.name, 12050));
}

void cuda_api::find_devices() {
  const status counted = check(count_devices(&device_count), count_devices.name);
  if (counted && device_count > 0)
    return;

  int driver = 0;
  int runtime = CUDART_VERSION;
  driver_version(&driver);
  runtime_version(&runtime);
  std::string reason = "the NVIDIA driver cannot start";
  if (counted || counted.native_code == cudaErrorNoDevice)
    reason = "the NVIDIA driver shows no GPU; CUDA_VISIBLE_DEVICES may hide them";
  else if (counted.native_code == cudaErrorInitializationError)
    reason += ", as in a child of fork whose parent had used CUDA";
  else if (driver == 0)
    reason = "no NVIDIA driver is installed";
  else if (counted.native_code == cudaErrorInsufficientDriver)
    reason = fmt::format("the NVIDIA driver is for CUDA {}, and the runtime is for CUDA {}",
                         version_text(driver), version_text(runtime));
  throw error{errc::no_such_device,
              counted ? reason : fmt::format("{} [{}]", reason, counted.text())};
}

void* cuda_api::find_driver_function(const char* name, unsigned version) const {
  void* function = nullptr;
  const status found =
      check(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr),
            "cudaGetDriverEntryPointByVersion");
  return found ? function : nullptr;
}

void* cuda_api::driver_function(const char* name) const {
  void* function = find_driver_function(name, driver_interface);
  if (function == nullptr)
    throw error{errc::no_such_device, fmt::format("the NVIDIA driver has no function {}", name)};
  return function;
}

status cuda_api::check(cudaError_t result, const char* call) const {
  if (result == cudaSuccess)
    return {};
  take_last_error();
  const int code = static_cast<int>(result);
  return {classify(code), code, call, error_name(result)};
}

status cuda_api::check(CUresult result, const char* call) const {
  if (result == CUDA_SUCCESS)
    return {};
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  const int code = static_cast<int>(result);
  return {classify(code), code, call, name != nullptr ? name : "unknown error"};
}

} // namespace troupe::detail
