#pragma once

// What the opt-in headers for CUDA and HIP have in common.

#include "troupe/error.hpp"
#include "troupe/task.hpp"

#include <concepts>
#include <string>
#include <type_traits>

namespace troupe::detail {

[[noreturn]] inline void throw_gpu_status(const char* call, const std::string& status,
                                          bool out_of_memory, bool not_supported) {
  const errc otherwise = not_supported ? errc::not_supported : errc::driver_failed;
  throw error{out_of_memory ? errc::out_of_memory : otherwise, call + (": " + status)};
}

/// Throws `not_supported` unless the task runs on a device of this kind.
inline void* native_stream_on(device_kind kind, const char* vendor, const task& t) {
  if (t.place().kind != kind)
    throw error{errc::not_supported, std::string{"a "} + vendor +
                                         " stream is needed, but this task runs on " +
                                         to_string(t.place())};
  return t.native_stream();
}

/// The base of a resource that makes a library's handle in its constructor, destroys it in its
/// destructor, and has `bind(stream_type)`. Each is a type of troupe's own, which leaves users free
/// to write traits for the libraries' types. A vendor's base adds `stream_type` and `stream_of`.
class gpu_handle {
public:
  gpu_handle() = default;
  gpu_handle(const gpu_handle&) = delete;
  gpu_handle& operator=(const gpu_handle&) = delete;
};

} // namespace troupe::detail

namespace troupe {

template <std::derived_from<detail::gpu_handle> Handle>
struct resource_traits<Handle> {
  static Handle create(task& first_user) {
    Handle::stream_of(first_user); // Refuses other devices before the library picks its own.
    if constexpr (std::is_constructible_v<Handle, task&>)
      return Handle(first_user);
    else
      return Handle();
  }

  static void bind(Handle& made, void* native_stream) {
    made.bind(static_cast<typename Handle::stream_type>(native_stream));
  }
};

} // namespace troupe
