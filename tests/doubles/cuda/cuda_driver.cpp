// The CUDA driver's functions, on the simulated machine. They are not exported: a program asks the
// runtime for them.

#include "tests/doubles/cuda/cuda_driver.hpp"

#include "tests/doubles/cuda/cuda_call.hpp"
#include "tests/doubles/cuda/cuda_errors.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

namespace troupe::sim {
namespace {

int device_of(const CUmemLocation& location) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    refuse("the location is not a device");
  return location.id;
}

int device_of(const CUmemAllocationProp* properties) {
  if (required(properties).type != CU_MEM_ALLOCATION_TYPE_PINNED)
    refuse("the allocation type is not CU_MEM_ALLOCATION_TYPE_PINNED");
  return device_of(properties->location);
}

void require_zero(unsigned long long value, const std::string& name) {
  if (value != 0)
    refuse("the " + name + " must be zero");
}

CUresult get_device(CUdevice* device, int index) {
  return driver_call("cuDeviceGet", [&](call& c) {
    c.check_device(index);
    required(device) = index;
  });
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return driver_call("cuDeviceGetAttribute",
                     [&](call& c) { required(value) = device_attribute(c, attribute, device); });
}

CUresult get_context(CUcontext* context) {
  return driver_call("cuCtxGetCurrent", [&](call& c) {
    const auto device = c.chosen_device();
    required(context) = device ? context_of(*device) : nullptr;
  });
}

/// A handle beside the primary context's, for one of another kind.
void* handle_of(int device, context_kind kind) {
  return pointer_to(address_of(context_of(device)) + static_cast<address>(kind));
}

CUresult get_stream_context(CUstream stream, CUcontext* context) {
  return driver_call("cuStreamGetCtx", [&](call& c) {
    required(context) = static_cast<CUcontext>(
        handle_of(c.identity_of(stream).device, c.options_of(stream).context));
  });
}

/// From CUDA 12.5 on, a green context is given apart from the primary one that it belongs to.
CUresult get_stream_contexts(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  return driver_call("cuStreamGetCtx", [&](call& c) {
    const int device = c.identity_of(stream).device;
    const context_kind kind = c.options_of(stream).context;
    const bool is_green = kind == context_kind::green;
    required(context) =
        static_cast<CUcontext>(handle_of(device, is_green ? context_kind::primary : kind));
    required(green) = is_green ? static_cast<CUgreenCtx>(handle_of(device, kind)) : nullptr;
  });
}

CUresult push_context(CUcontext context) {
  return driver_call("cuCtxPushCurrent", [&](call& c) { c.push_context(device_with(c, context)); });
}

CUresult pop_context(CUcontext* context) {
  return driver_call("cuCtxPopCurrent", [&](call& c) {
    const int device = c.pop_context();
    if (context != nullptr)
      *context = context_of(device);
  });
}

CUresult get_name(char* name, int room, CUdevice device) {
  return driver_call("cuDeviceGetName", [&](call& c) {
    c.check_device(device);
    if (room <= 0)
      refuse("there is no room for the name");
    std::snprintf(&required(name), static_cast<std::size_t>(room), "%s", device_name);
  });
}

CUresult get_error_name(CUresult error, const char** name) {
  *name = driver_error_name(error);
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult get_granularity(size_t* bytes, const CUmemAllocationProp* properties,
                         CUmemAllocationGranularity_flags /*which*/) {
  return driver_call("cuMemGetAllocationGranularity", [&](call& c) {
    c.check_device(device_of(properties));
    if (!c.settings().virtual_memory)
      fail(reason::not_supported);
    required(bytes) = page_bytes;
  });
}

CUresult reserve(CUdeviceptr* begin, size_t bytes, size_t alignment, CUdeviceptr /*hint*/,
                 unsigned long long flags) {
  return driver_call("cuMemAddressReserve", [&](call& c) {
    require_zero(flags, "flags");
    CUdeviceptr& result = required(begin);
    result = c.reserve(bytes, alignment);
  });
}

CUresult unreserve(CUdeviceptr begin, size_t bytes) {
  return driver_call("cuMemAddressFree", [&](call& c) { c.unreserve(bytes_at(begin, bytes)); });
}

CUresult create(CUmemGenericAllocationHandle* handle, size_t bytes,
                const CUmemAllocationProp* properties, unsigned long long flags) {
  return driver_call("cuMemCreate", [&](call& c) {
    require_zero(flags, "flags");
    CUmemGenericAllocationHandle& result = required(handle);
    const int device = device_of(properties);
    result = c.create_pages(device, bytes,
                            properties->allocFlags.gpuDirectRDMACapable != 0 &&
                                properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE);
  });
}

CUresult release_handle(CUmemGenericAllocationHandle handle) {
  return driver_call("cuMemRelease", [&](call& c) { c.release_pages(handle); });
}

CUresult map(CUdeviceptr begin, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags) {
  return driver_call("cuMemMap", [&](call& c) {
    require_zero(offset, "offset");
    require_zero(flags, "flags");
    c.map(bytes_at(begin, bytes), handle);
  });
}

CUresult set_access(CUdeviceptr begin, size_t bytes, const CUmemAccessDesc* rights, size_t count) {
  return driver_call("cuMemSetAccess", [&](call& c) {
    std::vector<int> devices;
    for (const CUmemAccessDesc& right : std::span{&required(rights), count}) {
      if (right.flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        refuse("the simulator grants only reading and writing together", reason::not_supported);
      devices.push_back(device_of(right.location));
    }
    c.grant(bytes_at(begin, bytes), devices);
  });
}

CUresult unmap(CUdeviceptr begin, size_t bytes) {
  return driver_call("cuMemUnmap", [&](call& c) { c.unmap(bytes_at(begin, bytes)); });
}

} // namespace

CUresult driver_call(const char* function, const std::function<void(call&)>& body) {
  return static_cast<CUresult>(cuda_error(cuda_call(function, body)));
}

CUcontext context_of(int device) {
  constexpr address first_context = first_device_address / 4;
  constexpr address spacing = 16;
  return static_cast<CUcontext>(pointer_to(first_context + static_cast<address>(device) * spacing));
}

int device_with(const call& current, CUcontext context) {
  int device = current.settings().device_count - 1;
  while (device >= 0 && context_of(device) != context)
    --device;
  return device;
}

entry_point cuda_driver_function(std::string_view name, unsigned newest) {
  // Naming the toolkit's type for the function makes the compiler check its signature.
#define TROUPE_ENTRY(name, version, function)                                                      \
  entry_point {                                                                                    \
#name, version, reinterpret_cast < void*>(PFN_##name##_v##version{function})                   \
  }
  const std::array entries{
      TROUPE_ENTRY(cuCtxGetCurrent, 4000, get_context),
      TROUPE_ENTRY(cuCtxPopCurrent, 4000, pop_context),
      TROUPE_ENTRY(cuCtxPushCurrent, 4000, push_context),
      TROUPE_ENTRY(cuDeviceGet, 2000, get_device),
      TROUPE_ENTRY(cuDeviceGetAttribute, 2000, get_attribute),
      TROUPE_ENTRY(cuDeviceGetName, 2000, get_name),
      TROUPE_ENTRY(cuGetErrorName, 6000, get_error_name),
      TROUPE_ENTRY(cuGetErrorString, 6000, get_error_name),
      TROUPE_ENTRY(cuMemAddressFree, 10020, unreserve),
      TROUPE_ENTRY(cuMemAddressReserve, 10020, reserve),
      TROUPE_ENTRY(cuMemCreate, 10020, create),
      TROUPE_ENTRY(cuMemGetAllocationGranularity, 10020, get_granularity),
      TROUPE_ENTRY(cuMemMap, 10020, map),
      TROUPE_ENTRY(cuMemRelease, 10020, release_handle),
      TROUPE_ENTRY(cuMemSetAccess, 10020, set_access),
      TROUPE_ENTRY(cuMemUnmap, 10020, unmap),
      TROUPE_ENTRY(cuStreamGetCtx, 9020, get_stream_context),
      TROUPE_ENTRY(cuStreamGetCtx, 12050, get_stream_contexts),
  };
#undef TROUPE_ENTRY
  entry_point found;
  for (const entry_point& each : entries)
    if (each.name == name && (found.function == nullptr || each.version <= newest))
      found = each;
  return found;
}

int device_attribute(const call& current, int attribute, int device) {
  current.check_device(device);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    return current.settings().virtual_memory ? 1 : 0;
  case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
  case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
    return current.settings().shareable_pages != settings::absent ? 1 : 0;
  case CU_DEVICE_ATTRIBUTE_INTEGRATED:
    return 0;
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
    return current.physical_number(device);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return current.settings().compute_major;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return current.settings().compute_minor;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return 108;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return 2048;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    return 1024;
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
    return 64;
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
  case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    return 65536;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return 163 * 1024;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    return 164 * 1024;
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    return 40 * 1024 * 1024;
  case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
  case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
    return 1'400'000;
  case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
    return 5120;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return 2147483647;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    return 65535;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return 48 * 1024;
  case CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE:
    return static_cast<int>(current.settings().cache.most_bytes);
  case CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE:
    return static_cast<int>(current.settings().cache.window_bytes);
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
  case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
    return 32;
  default:
    if (!current.strict())
      return 0;
    refuse("the simulator has no attribute " + std::to_string(attribute));
  }
}

} // namespace troupe::sim
