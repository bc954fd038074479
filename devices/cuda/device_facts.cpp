#include "devices/cuda/device_facts.hpp"

#include <array>

namespace troupe::detail {

cuda_device_facts::cuda_device_facts(const cuda_api& api, int index) : gpu_facts(api, index) {
  std::array<char, 256> name{};
  require(TROUPE_CALL(cuCtxGetCurrent, &context));
  require(TROUPE_CALL(cuDeviceGet, &device_, index));
  require(TROUPE_CALL(cuDeviceGetName, name.data(), name.size() - 1, device_));

  traits.name = name.data();

  // A stream takes 56 pending events that let a waiter sleep. The next record blocks, and so does
  // any thread that allocates or makes an event or a stream meanwhile.
  traits.max_unfinished = 54;
  traits.compute_major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  traits.compute_minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  traits.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  traits.max_threads_per_multiprocessor =
      attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  traits.max_threads_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  traits.max_grid_size = {attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                          attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                          attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
  integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
  if (traits.compute_major >= 8) {
    traits.fast_memory_bytes =
        static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE));
    max_window_bytes =
        static_cast<std::size_t>(attribute(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE));
  }

  page.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  page.location = {CU_MEM_LOCATION_TYPE_DEVICE, index};
  if (attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0)
    require(TROUPE_CALL(cuMemGetAllocationGranularity, &traits.page_bytes, &page,
                        CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  traits.paging_page_bytes = traits.page_bytes;
  traits.largest_frame_bytes = 64 * traits.page_bytes; // Each costs about the same to map.

  shareable_page = page;
  if (attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0)
    shareable_page.allocFlags.gpuDirectRDMACapable = 1;
  if (attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0)
    shareable_page.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
}

int cuda_device_facts::attribute(CUdevice_attribute wanted) const {
  int value = 0;
  require(TROUPE_CALL(cuDeviceGetAttribute, &value, wanted, device_));
  return value;
}

} // namespace troupe::detail
