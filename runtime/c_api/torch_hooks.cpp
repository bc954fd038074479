// The four functions for PyTorch's CUDAPluggableAllocator.

#include "runtime/c_api/process_runtime.hpp"
#include "runtime/c_api/status.hpp"
#include "runtime/core/handle_access.hpp"

#include <spdlog/fmt/fmt.h>

#include <cstdio>

namespace troupe::detail {
namespace {

/// What PyTorch's own allocator gives, and so what extensions may count on.
constexpr std::size_t torch_alignment = 512;

/// Throws as PyTorch's users expect: their retry loops look for the first of these phrases. After
/// the shutdown there is no memory left to protect or give back, so only an allocation fails.
template <class Fn>
void for_torch(bool allocating, Fn call) {
  const troupe_status status = guarded(call);
  if (status == TROUPE_OK || (status == TROUPE_SHUT_DOWN && !allocating))
    return;
  throw std::runtime_error{fmt::format("{}troupe: {}",
                                       status == TROUPE_OUT_OF_MEMORY ? "CUDA out of memory. " : "",
                                       troupe_last_error())};
}

/// PyTorch does not tell a pluggable allocator when it opens peer access, and it copies between
/// GPUs with a plain copy. Neither reaches mapped pages that were not granted to the other GPU.
void open_to_each_other(const device& one, const device& other) {
  if (!one.properties().virtual_memory && !other.properties().virtual_memory)
    return;
  try {
    one.grant_peer(other);
  } catch (const error& why) {
    if (why.code() != errc::not_supported)
      throw;
    throw error{errc::not_supported, fmt::format("{}, so PyTorch could not copy between them; set "
                                                 "TROUPE_VIRTUAL_MEMORY=off",
                                                 why.what())};
  }
}

troupe_device& device_for_torch(int index) {
  const place where{device_kind::cuda, index};
  if (troupe_device* known = find_open(where); known != nullptr && known->serves_torch.is_set())
    return *known;

  // Of two threads that open a device each, at least one finds the other's in the list.
  troupe_device& opened = handle_for(handle_access::make_device(*ask_and_wait<open_device>(
      handle_access::state_of(process_runtime()).directory, where, /*plain_peer_copies=*/true)));
  open_devices().for_each([&](troupe_device& each) {
    if (&each != &opened && each.where.kind == device_kind::cuda)
      open_to_each_other(opened.handle(), each.handle());
  });
  opened.serves_torch.set();
  return opened;
}

} // namespace
} // namespace troupe::detail

using namespace troupe;
using namespace troupe::detail;

void* troupe_torch_allocate(size_t bytes, int device, void* stream) {
  void* pointer = nullptr;
  for_torch(true, [&] {
    pointer = device_for_torch(device).allocate(bytes, stream, torch_alignment, nullptr);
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
    troupe_device* owner = open_devices().find([&](troupe_device& each) {
      return each.where.kind == device_kind::cuda && (used = each.find(pointer)) != nullptr;
    });
    if (owner != nullptr)
      record_use(*owner, *used, stream);
  });
}

// PyTorch's own waits for the device in cudaFree, and programs that record no stream lean on that.
void troupe_torch_empty_cache() {
  for_torch(false, [] {
    open_devices().for_each([](troupe_device& each) {
      if (each.where.kind == device_kind::cuda) {
        each.wait_for_device();
        each.trim();
      }
    });
  });
}
