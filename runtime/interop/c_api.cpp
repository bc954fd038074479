// The functions of troupe.h, and the process's runtime behind them.

#include "troupe/troupe.h"

#include "runtime/interop/pointer_device.hpp"
#include "troupe/runtime.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct troupe_device : troupe::detail::pointer_device {
  using pointer_device::pointer_device;

  troupe::place where = handle().place();
  troupe_device* older = nullptr;
};

namespace troupe {
namespace {

// None of this is ever destroyed, since frees arrive from other libraries' exit handlers.
constinit std::atomic<troupe_device*> newest_device{nullptr};
constinit thread_local std::array<char, 1024> last_error{};

runtime& process_runtime() {
  static runtime* const only = [] {
    auto* started = new runtime{config::from_env()};
    std::atexit([] { process_runtime().shutdown(); });
    return started;
  }();
  return *only;
}

template <class Predicate>
troupe_device* find_device(Predicate wanted, troupe_device* at = newest_device) {
  while (at != nullptr && !wanted(*at))
    at = at->older;
  return at;
}

troupe_device* find_open(place where, troupe_device* newest = newest_device) {
  return find_device([where](const troupe_device& each) { return each.where == where; }, newest);
}

troupe_device& handle_for(device opened) {
  auto made = std::make_unique<troupe_device>(std::move(opened));
  made->older = newest_device;
  do {
    if (troupe_device* known = find_open(made->where, made->older))
      return *known;
  } while (!newest_device.compare_exchange_weak(made->older, made.get()));
  return *made.release();
}

template <class T>
T& require(T* given, const char* name) {
  if (given == nullptr)
    throw error{errc::invalid_argument, fmt::format("the argument \"{}\" is null", name)};
  return *given;
}

error not_live(const troupe_device& on, void* pointer) {
  return {errc::invalid_argument,
          fmt::format("{} is not a live allocation on {}", pointer, to_string(on.where))};
}

/// A stream's handle does not say which device it belongs to.
void record(troupe_device& home, const buffer& used, void* native) {
  const auto is_sibling = [&](const troupe_device& other) {
    return &other != &home && other.where.kind == home.where.kind;
  };
  if (native == nullptr) { // Each device has one by that name.
    for (troupe_device* each = newest_device; each != nullptr; each = each->older)
      if (each == &home || is_sibling(*each))
        each->keep_for(used, native);
    return;
  }

  troupe_device* owner = home.knows(native) ? &home : find_device([&](troupe_device& other) {
    return is_sibling(other) && other.knows(native);
  });
  if (owner != nullptr)
    return owner->keep_for(used, native);

  const auto adopts = [&](troupe_device& other) {
    try {
      other.keep_for(used, native);
      return true;
    } catch (const error&) {
      return false;
    }
  };
  try {
    home.keep_for(used, native);
  } catch (const error&) {
    if (find_device([&](troupe_device& other) { return is_sibling(other) && adopts(other); }) ==
        nullptr)
      throw;
  }
}

troupe_status status_of(const error& why) noexcept {
  switch (static_cast<errc>(why.code().value())) {
  case errc::out_of_memory:
    return TROUPE_OUT_OF_MEMORY;
  case errc::invalid_argument:
    return TROUPE_INVALID_ARGUMENT;
  case errc::not_supported:
    return TROUPE_NOT_SUPPORTED;
  case errc::no_such_device:
    return TROUPE_NO_SUCH_DEVICE;
  case errc::device_lost:
    return TROUPE_DEVICE_LOST;
  case errc::shut_down:
    return TROUPE_SHUT_DOWN;
  default:
    return TROUPE_FAILED;
  }
}

template <class Fn>
troupe_status guarded(Fn call) noexcept {
  const auto fail = [](troupe_status status, const std::exception& why) {
    std::snprintf(last_error.data(), last_error.size(), "%s", why.what());
    return status;
  };
  try {
    call();
    return TROUPE_OK;
  } catch (const error& why) {
    return fail(status_of(why), why);
  } catch (const std::exception& why) {
    return fail(TROUPE_FAILED, why);
  }
}

/// Throws as PyTorch's users expect: their retry loops look for the first of these phrases. After
/// the shutdown there is no memory left to protect or give back, so only an allocation fails.
template <class Fn>
void for_torch(bool allocating, Fn call) {
  const troupe_status status = guarded(call);
  if (status == TROUPE_OK || (status == TROUPE_SHUT_DOWN && !allocating))
    return;
  throw std::runtime_error{fmt::format("{}troupe: {}",
                                       status == TROUPE_OUT_OF_MEMORY ? "CUDA out of memory. " : "",
                                       last_error.data())};
}

} // namespace
} // namespace troupe

using namespace troupe;

const char* troupe_last_error() {
  return last_error.data();
}

troupe_status troupe_open_device(const char* name, troupe_device** device) {
  return guarded([&] {
    require(device, "device") = nullptr;
    const runtime& own = process_runtime();
    *device = &handle_for(name != nullptr ? own.device(name) : own.device());
  });
}

troupe_status troupe_allocate(troupe_device* device, size_t bytes, void* stream, void** pointer) {
  return guarded([&] {
    require(pointer, "pointer") = nullptr;
    *pointer = require(device, "device").allocate(bytes, stream);
  });
}

troupe_status troupe_free(troupe_device* device, void* pointer) {
  return guarded([&] {
    if (pointer != nullptr && !require(device, "device").free(pointer))
      throw not_live(*device, pointer);
  });
}

troupe_status troupe_record_stream(troupe_device* device, void* pointer, void* stream) {
  return guarded([&] {
    if (pointer == nullptr)
      return;
    const buffer* used = require(device, "device").find(pointer);
    if (used == nullptr)
      throw not_live(*device, pointer);
    record(*device, *used, stream);
  });
}

troupe_status troupe_forget_stream(troupe_device* device, void* stream) {
  return guarded([&] {
    // A record may have left it with the device that it belongs to, rather than this one.
    const device_kind kind = require(device, "device").where.kind;
    for (troupe_device* each = newest_device; each != nullptr; each = each->older)
      if (each->where.kind == kind)
        each->forget(stream);
  });
}

troupe_status troupe_trim(troupe_device* device, size_t* bytes) {
  return guarded([&] {
    const std::size_t trimmed = require(device, "device").trim();
    if (bytes != nullptr)
      *bytes = trimmed;
  });
}

troupe_status troupe_get_stats(troupe_device* device, troupe_stats* stats, size_t stats_bytes) {
  return guarded([&] {
    const device_stats now = require(device, "device").handle().stats();
    const troupe_stats all{now.limit_bytes, now.reserved_bytes, now.peak_reserved_bytes,
                           now.live_bytes,  now.pending_bytes,  now.cached_bytes};
    std::memset(&require(stats, "stats"), 0, stats_bytes);
    std::memcpy(stats, &all, std::min(stats_bytes, sizeof all));
  });
}

void* troupe_torch_allocate(size_t bytes, int device, void* stream) {
  void* pointer = nullptr;
  for_torch(true, [&] {
    const place where{device_kind::cuda, device};
    troupe_device* known = find_open(where);
    pointer = (known != nullptr ? *known : handle_for(process_runtime().device(where)))
                  .allocate(bytes, stream);
  });
  return pointer;
}

// It runs in destructors, which must not throw.
void troupe_torch_free(void* pointer, size_t, int device, void*) {
  if (troupe_free(find_open({device_kind::cuda, device}), pointer) != TROUPE_OK)
    std::fprintf(stderr, "troupe_torch_free: %p is not a live allocation on cuda:%d\n", pointer,
                 device);
}

// PyTorch also passes the tensors that it has made of other libraries' memory.
void troupe_torch_record_stream(void* pointer, void* stream) {
  for_torch(false, [&] {
    const buffer* used = nullptr;
    troupe_device* home = find_device([&](troupe_device& each) {
      return each.where.kind == device_kind::cuda && (used = each.find(pointer)) != nullptr;
    });
    if (home != nullptr)
      record(*home, *used, stream);
  });
}

void troupe_torch_empty_cache() {
  for_torch(false, [] {
    for (troupe_device* each = newest_device; each != nullptr; each = each->older)
      if (each->where.kind == device_kind::cuda)
        each->trim();
  });
}
