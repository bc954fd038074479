// The CUDA driver's functions, on the simulated machine. They are not exported: a program asks the
// runtime for them.

#include "tests/standins/cuda_driver.hpp"

#include "tests/standins/cuda_call.hpp"
#include "tests/standins/cuda_errors.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

namespace troupe::sim {
namespace {

/// Unlike the runtime's errors, the driver's leave the last-error slot alone.
CUresult driver_call(const char* function, const std::function<void(call&)>& body) {
  return static_cast<CUresult>(cuda_error(cuda_call(function, body)));
}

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
  return driver_call("cuDeviceGetAttribute", [&](call& c) {
    c.check_device(device);
    if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
      required(value) = c.settings().virtual_memory ? 1 : 0;
    else if (attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED)
      required(value) = 0;
    else
      refuse("the simulator has no attribute " + std::to_string(attribute));
  });
}

CUresult get_name(char* name, int room, CUdevice device) {
  return driver_call("cuDeviceGetName", [&](call& c) {
    c.check_device(device);
    if (room <= 0)
      refuse("there is no room for the name");
    std::snprintf(&required(name), static_cast<std::size_t>(room), "Simulated GPU");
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
    result = c.create_pages(device_of(properties), bytes);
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
    for (const CUmemAccessDesc& right : std::span{&required(rights), count}) {
      if (right.flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        refuse("the simulator grants only reading and writing together", reason::not_supported);
      c.grant(bytes_at(begin, bytes), device_of(right.location));
    }
  });
}

CUresult unmap(CUdeviceptr begin, size_t bytes) {
  return driver_call("cuMemUnmap", [&](call& c) { c.unmap(bytes_at(begin, bytes)); });
}

struct entry_point {
  std::string_view name;
  void* function;
};

/// Naming the toolkit's type for the function makes the compiler check its signature.
template <class Pointer>
entry_point entry(std::string_view name, Pointer function) {
  return {name, reinterpret_cast<void*>(function)};
}

} // namespace

void* cuda_driver_function(std::string_view name) {
  const std::array entries{
      entry<PFN_cuDeviceGet_v2000>("cuDeviceGet", get_device),
      entry<PFN_cuDeviceGetAttribute_v2000>("cuDeviceGetAttribute", get_attribute),
      entry<PFN_cuDeviceGetName_v2000>("cuDeviceGetName", get_name),
      entry<PFN_cuGetErrorName_v6000>("cuGetErrorName", get_error_name),
      entry<PFN_cuMemAddressFree_v10020>("cuMemAddressFree", unreserve),
      entry<PFN_cuMemAddressReserve_v10020>("cuMemAddressReserve", reserve),
      entry<PFN_cuMemCreate_v10020>("cuMemCreate", create),
      entry<PFN_cuMemGetAllocationGranularity_v10020>("cuMemGetAllocationGranularity",
                                                      get_granularity),
      entry<PFN_cuMemMap_v10020>("cuMemMap", map),
      entry<PFN_cuMemRelease_v10020>("cuMemRelease", release_handle),
      entry<PFN_cuMemSetAccess_v10020>("cuMemSetAccess", set_access),
      entry<PFN_cuMemUnmap_v10020>("cuMemUnmap", unmap),
  };
  const auto* found = std::ranges::find(entries, name, &entry_point::name);
  return found != entries.end() ? found->function : nullptr;
}

} // namespace troupe::sim
