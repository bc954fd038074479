#include "devices/cuda/cuda.hpp"

#include "devices/cuda/api.hpp"

#include <array>
#include <bit>

/// Calls a CUDA function and gives its status, which carries the function's name.
#define TROUPE_CALL(function, ...) api_.check(api_.function(__VA_ARGS__), #function)

namespace troupe::detail {
namespace {

class cuda_driver final : public driver {
public:
  cuda_driver(const cuda_api& api, int index) : api_(api), index_(index) {
    page_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    page_.location = {CU_MEM_LOCATION_TYPE_DEVICE, index};

    CUdevice device = 0;
    std::array<char, 256> name{};
    std::size_t free_bytes = 0;
    int has_virtual_memory = 0;
    require(TROUPE_CALL(cudaSetDevice, index));
    require(TROUPE_CALL(cudaMemGetInfo, &free_bytes, &traits_.memory_bytes));
    require(TROUPE_CALL(cuDeviceGet, &device, index));
    require(TROUPE_CALL(cuDeviceGetName, name.data(), name.size() - 1, device));
    require(TROUPE_CALL(cuDeviceGetAttribute, &has_virtual_memory,
                        CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device));
    require(
        TROUPE_CALL(cuDeviceGetAttribute, &integrated_, CU_DEVICE_ATTRIBUTE_INTEGRATED, device));
    if (has_virtual_memory != 0)
      require(TROUPE_CALL(cuMemGetAllocationGranularity, &traits_.page_bytes, &page_,
                          CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    traits_.name = name.data();
  }

  [[nodiscard]] const driver_traits& traits() const noexcept override { return traits_; }

  status activate() override { return TROUPE_CALL(cudaSetDevice, index_); }

  status allocate(memory_kind kind, std::size_t bytes, void*& address) override {
    return kind == memory_kind::pinned
               ? TROUPE_CALL(cudaHostAlloc, &address, bytes, cudaHostAllocPortable)
               : TROUPE_CALL(cudaMalloc, &address, bytes);
  }

  status free(memory_kind kind, void* address) override {
    return kind == memory_kind::pinned ? TROUPE_CALL(cudaFreeHost, address)
                                       : TROUPE_CALL(cudaFree, address);
  }

  status reserve(std::size_t bytes, void*& address) override {
    CUdeviceptr start = 0;
    const status result = TROUPE_CALL(cuMemAddressReserve, &start, bytes, traits_.page_bytes, 0, 0);
    address = std::bit_cast<void*>(start);
    return result;
  }

  status unreserve(void* address, std::size_t bytes) override {
    return TROUPE_CALL(cuMemAddressFree, std::bit_cast<CUdeviceptr>(address), bytes);
  }

  // Each page is a mapping of its own, because CUDA unmaps only whole mappings.
  status map(void* address, std::size_t bytes) override {
    if (const status room = check_room(bytes); !room)
      return room;
    const auto start = std::bit_cast<CUdeviceptr>(address);
    status result;
    std::size_t mapped = 0;
    while (mapped < bytes && (result = map_page(start + mapped)))
      mapped += traits_.page_bytes;

    const CUmemAccessDesc rights{page_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (result)
      result = TROUPE_CALL(cuMemSetAccess, start, bytes, &rights, 1);
    if (!result)
      (void)unmap(address, mapped); // The first failure is the one to report.
    return result;
  }

  status unmap(void* address, std::size_t bytes) override {
    const auto start = std::bit_cast<CUdeviceptr>(address);
    status first_failure;
    for (std::size_t offset = 0; offset < bytes; offset += traits_.page_bytes) {
      const status result = TROUPE_CALL(cuMemUnmap, start + offset, traits_.page_bytes);
      if (first_failure)
        first_failure = result;
    }
    return first_failure;
  }

  // Non-blocking, so that the host's use of the legacy stream orders nothing here.
  status create_stream(native_stream& stream) override {
    cudaStream_t made = nullptr;
    const status result = TROUPE_CALL(cudaStreamCreateWithFlags, &made, cudaStreamNonBlocking);
    stream = made;
    return result;
  }

  status destroy_stream(native_stream stream) override {
    return TROUPE_CALL(cudaStreamDestroy, as_stream(stream));
  }

  status copy(native_stream stream, void* to, const void* from, std::size_t bytes) override {
    return TROUPE_CALL(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, as_stream(stream));
  }

  status fill(native_stream stream, void* to, int byte, std::size_t bytes) override {
    return TROUPE_CALL(cudaMemsetAsync, to, byte, bytes, as_stream(stream));
  }

  status take_launch_error() override {
    return api_.check(api_.cudaGetLastError(), "cudaGetLastError");
  }

  status wait_for_stream(native_stream stream) override {
    return TROUPE_CALL(cudaStreamSynchronize, as_stream(stream));
  }

  // Without the blocking flag a watcher would spin on a core for as long as its stream is busy.
  status create_event(native_event& event) override {
    cudaEvent_t made = nullptr;
    const status result = TROUPE_CALL(cudaEventCreateWithFlags, &made,
                                      cudaEventDisableTiming | cudaEventBlockingSync);
    event = made;
    return result;
  }

  status destroy_event(native_event event) override {
    return TROUPE_CALL(cudaEventDestroy, as_event(event));
  }

  status record(native_event event, native_stream stream) override {
    return TROUPE_CALL(cudaEventRecord, as_event(event), as_stream(stream));
  }

  status order_after(native_stream stream, native_event event) override {
    return TROUPE_CALL(cudaStreamWaitEvent, as_stream(stream), as_event(event), 0);
  }

  status wait_for_event(native_event event) override {
    return TROUPE_CALL(cudaEventSynchronize, as_event(event));
  }

private:
  static cudaStream_t as_stream(native_stream stream) { return static_cast<cudaStream_t>(stream); }
  static cudaEvent_t as_event(native_event event) { return static_cast<cudaEvent_t>(event); }

  static void require(const status& result) {
    if (!result)
      throw error{errc::no_such_device, result.text()};
  }

  /// Spares a large request that cannot fit from first taking every free page, one by one. A GPU
  /// that shares the host's memory can have more to give than it reports as free.
  status check_room(std::size_t bytes) {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    if (integrated_ != 0 || bytes < 32 * traits_.page_bytes)
      return {};
    const status asked = TROUPE_CALL(cudaMemGetInfo, &free_bytes, &total_bytes);
    if (!asked || bytes <= free_bytes)
      return asked;
    return {status::out_of_memory, cudaErrorMemoryAllocation, "cudaMemGetInfo",
            "too little is free"};
  }

  /// Releases the handle at once: the page lives on until it is unmapped.
  status map_page(CUdeviceptr address) {
    CUmemGenericAllocationHandle handle = 0;
    if (const status made = TROUPE_CALL(cuMemCreate, &handle, traits_.page_bytes, &page_, 0); !made)
      return made;
    const status mapped = TROUPE_CALL(cuMemMap, address, traits_.page_bytes, 0, handle, 0);
    (void)TROUPE_CALL(cuMemRelease, handle); // Fails only with the context, as the next call will.
    return mapped;
  }

  const cuda_api& api_;
  int index_;
  int integrated_ = 0;
  CUmemAllocationProp page_{};
  driver_traits traits_{.name = {}, .asynchronous = true, .free_waits = true};
};

class cuda_backend final : public backend {
public:
  explicit cuda_backend(const std::string& library) : api_(library) {}

  [[nodiscard]] int device_count() const noexcept override { return api_.device_count; }

  std::unique_ptr<driver> open(int index) override {
    return std::make_unique<cuda_driver>(api_, index);
  }

private:
  cuda_api api_;
};

} // namespace

std::unique_ptr<backend> load_cuda(const config& settings) {
  return std::make_unique<cuda_backend>(settings.cuda_library);
}

} // namespace troupe::detail
