#pragma once

#include "tests/doubles/gpu_call.hpp"

namespace troupe::sim {

/// What a vendor's libraries have in common, given one's statuses and how to call its runtime.
template <class Status, auto RuntimeCall>
struct library_calls {
  /// Performs a call during which no other thread may use `handle`.
  Status perform(const char* function, const void* handle,
                 const std::function<void(call&)>& body) const {
    const outcome result = RuntimeCall(function, body, handle);
    switch (result.why) {
    case reason::none:
      return Status{};
    case reason::planned:
      return static_cast<Status>(result.code);
    case reason::invalid_value:
      return invalid_value;
    case reason::out_of_memory:
      return alloc_failed;
    case reason::no_driver:
    case reason::no_device:
    case reason::forked:
    case reason::unloading:
    case reason::broken:
    case reason::invalid_handle:
      return not_initialized;
    default:
      return execution_failed;
    }
  }

  template <class Handle>
  Status create(const char* function, Handle* handle) const {
    return perform(function, nullptr, [&](call& c) {
      Handle& result = required(handle);
      result = static_cast<Handle>(c.create_handle(kind));
    });
  }

  Status destroy(const char* function, void* handle) const {
    return perform(function, handle, [&](call& c) { c.destroy_handle(kind, handle); });
  }

  Status set_stream(const char* function, void* handle, void* stream) const {
    return perform(function, handle, [&](call& c) { c.bind(kind, handle, stream); });
  }

  template <class Stream>
  Status get_stream(const char* function, void* handle, Stream* stream) const {
    return perform(function, handle, [&](call& c) {
      required(stream) = static_cast<Stream>(c.bound_stream(kind, handle));
    });
  }

  library kind;
  Status not_initialized;
  Status invalid_value;
  Status execution_failed;
  Status alloc_failed;
};

} // namespace troupe::sim
