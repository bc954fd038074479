#include "devices/xpu/api.hpp"

#include "devices/shared_library.hpp"

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <string_view>

namespace troupe::detail {
namespace {

constexpr int timed_out = 715;

struct known_code {
  int magnitude;
  const char* name;
  status::code_type meaning = status::failed;
};

/// The runtime exports no function that names them. Those below 700 are the host's.
constexpr std::array<known_code, 19> known_codes{{
    {ENOMEM, "ENOMEM", status::out_of_memory},
    {701, "XPUERR_INVALID_DEVICE"},
    {702, "XPUERR_UNINIT"},
    {703, "XPUERR_NODEV"},
    {704, "XPUERR_VERSION"},
    {705, "XPUERR_NOMEM", status::out_of_memory},
    {706, "XPUERR_NOCPUMEM", status::out_of_memory},
    {707, "XPUERR_INVALID_PARAM"},
    {712, "XPUERR_NOSUPPORT", status::unsupported},
    {713, "XPUERR_ABNORMAL", status::lost},
    {714, "XPUERR_KEXCEPTION", status::lost},
    {timed_out, "XPUERR_TIMEOUT"},
    {716, "XPUERR_BUSY"},
    {717, "XPUERR_USEAFCLOSE"},
    {718, "XPUERR_UCECC", status::lost},
    {720, "XPUERR_EVENTWAIT", status::lost},
    {801, "XPUERR_DEVRESET", status::lost},
    {802, "XPUERR_HWEXCEPTION", status::lost},
    {807, "XPUERR_NOIOC", status::unsupported},
}};

bool is_code(int result, int magnitude) noexcept {
  return result == magnitude || result == -magnitude;
}

std::vector<std::string> candidates(const std::string& library) {
  if (!library.empty())
    return {library};
  return {"libxpurt.so.2", "libxpurt.so.1", "libxpurt.so"};
}

/// The runtime applies the mask itself, but what it makes of a blank one is not documented.
bool all_hidden() {
  const char* mask = std::getenv("XPU_VISIBLE_DEVICES");
  return mask != nullptr && std::string_view{mask}.find_first_not_of(" \t") == std::string::npos;
}

} // namespace

xpu_api::xpu_api(const std::string& library) {
  if (all_hidden())
    throw error{errc::no_such_device, "XPU_VISIBLE_DEVICES is blank, which hides every XPU"};

  const shared_library xpurt{candidates(library)};
#define TROUPE_LOAD(name) xpurt.load(name, #name)
  TROUPE_LOAD(xpu_device_count);
  TROUPE_LOAD(xpu_current_device);
  TROUPE_LOAD(xpu_set_device);
  TROUPE_LOAD(xpu_device_get_attr);
  TROUPE_LOAD(xpu_get_driver_version);
  TROUPE_LOAD(xpu_get_runtime_version);
  TROUPE_LOAD(xpu_malloc);
  TROUPE_LOAD(xpu_free);
  TROUPE_LOAD(xpu_host_alloc);
  TROUPE_LOAD(xpu_host_free);
  TROUPE_LOAD(xpu_memcpy);
  TROUPE_LOAD(xpu_memcpy_peer);
  TROUPE_LOAD(xpu_stream_create);
  TROUPE_LOAD(xpu_stream_destroy);
  TROUPE_LOAD(xpu_wait);
  TROUPE_LOAD(xpu_event_create);
  TROUPE_LOAD(xpu_event_destroy);
  TROUPE_LOAD(xpu_event_record);
  TROUPE_LOAD(xpu_stream_wait_event);
  TROUPE_LOAD(xpu_event_wait);
#undef TROUPE_LOAD
  xpurt.load_if_present(xpu_memcpy_async, "xpu_memcpy_async");

  if (const status counted = check(xpu_device_count(&device_count), "xpu_device_count"); !counted)
    throw error{errc::no_such_device, "the Kunlun driver cannot start [" + counted.text() + "]"};
  if (device_count <= 0)
    throw error{errc::no_such_device,
                "the Kunlun driver shows no XPU; XPU_VISIBLE_DEVICES may hide them"};
}

status xpu_api::check(int result, const char* call) noexcept {
  if (result == 0)
    return {};
  for (const known_code& known : known_codes)
    if (is_code(result, known.magnitude))
      return {known.meaning, result, call, known.name};
  return {status::failed, result, call, "unknown error"};
}

status xpu_api::release(handle_function* function, void* handle, const char* call) noexcept {
  try {
    return check(function(handle), call);
  } catch (...) {
    return {status::lost, 0, call, "it threw an exception"};
  }
}

// The driver ends a wait after 20 s, or on a signal, while the work goes on. But a stream that has
// failed keeps returning its error, and if that is a timeout, it comes back at once every time.
status xpu_api::wait(handle_function* function, void* handle, const char* call) {
  using clock = std::chrono::steady_clock;
  constexpr int most_prompt_timeouts = 100;
  constexpr std::chrono::seconds prompt{1};

  for (int prompt_timeouts = 0;;) {
    const clock::time_point start = clock::now();
    status result = check(function(handle), call);
    if (is_code(result.native_code, EINTR))
      continue;
    if (!is_code(result.native_code, timed_out))
      return result;
    if (clock::now() - start < prompt && ++prompt_timeouts == most_prompt_timeouts) {
      result.code = status::lost;
      return result;
    }
  }
}

} // namespace troupe::detail
