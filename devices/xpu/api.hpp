#pragma once

#include "devices/driver.hpp"

#include <cstdint>
#include <string>

/// Calls a function of the runtime through `api_` and gives its status, which carries its name.
#define TROUPE_XPU(function, ...) xpu_api::check(api_.function(__VA_ARGS__), #function)

/// The same for a call that gives something back, which must not keep the rest from following.
#define TROUPE_XPU_RELEASE(function, handle) xpu_api::release(api_.function, handle, #function)

/// The same for a call that blocks until queued work has finished, however long that takes.
#define TROUPE_XPU_WAIT(function, handle) xpu_api::wait(api_.function, handle, #function)

namespace troupe::detail {

/// What troupe uses of Kunlun's runtime, XRE. It is declared here, so that no SDK is needed.
struct xpu_api {
  enum class memory : int { main = 0, l3 = 1, main_huge = 17 };
  enum class copy : int { to_host = 0, to_device = 1, on_device = 2 };
  enum class attribute : int { model = 4, main_bytes = 5, l3_bytes = 6, clusters = 7 };

  using handle_function = int(void* handle);
  using version_function = int(std::uint32_t* major, std::uint32_t* minor);

  /// Opens `library`, or the usual one if that is empty, and counts the devices.
  /// Throws `no_such_device` with the reason if there are none.
  explicit xpu_api(const std::string& library);

  /// Classifies a result by its magnitude, since failures arrive negated.
  static status check(int result, const char* call) noexcept;
  static status release(handle_function* function, void* handle, const char* call) noexcept;
  static status wait(handle_function* function, void* handle, const char* call);

  int device_count = 0;

  int (*xpu_device_count)(int* count) = nullptr;
  int (*xpu_current_device)(int* device) = nullptr;
  int (*xpu_set_device)(int device) = nullptr;
  int (*xpu_device_get_attr)(std::uint64_t* value, attribute wanted, int device) = nullptr;
  version_function* xpu_get_driver_version = nullptr;
  version_function* xpu_get_runtime_version = nullptr;

  int (*xpu_malloc)(void** address, std::uint64_t bytes, memory kind) = nullptr;
  handle_function* xpu_free = nullptr;
  int (*xpu_host_alloc)(void** address, std::uint64_t bytes, unsigned flags) = nullptr;
  handle_function* xpu_host_free = nullptr;

  // These two wait for no stream, and return when the bytes have arrived.
  int (*xpu_memcpy)(void* to, const void* from, std::uint64_t bytes, copy kind) = nullptr;
  int (*xpu_memcpy_peer)(int to_device, void* to, int from_device, const void* from,
                         std::uint64_t bytes) = nullptr;

  /// Null before XRE 5.
  int (*xpu_memcpy_async)(void* to, const void* from, std::uint64_t bytes, copy kind,
                          native_stream stream) = nullptr;

  int (*xpu_stream_create)(native_stream* stream) = nullptr;
  handle_function* xpu_stream_destroy = nullptr;
  handle_function* xpu_wait = nullptr;

  int (*xpu_event_create)(native_event* event) = nullptr;
  handle_function* xpu_event_destroy = nullptr;
  int (*xpu_event_record)(native_event event, native_stream stream) = nullptr;
  int (*xpu_stream_wait_event)(native_stream stream, native_event event) = nullptr;
  handle_function* xpu_event_wait = nullptr;
};

} // namespace troupe::detail
