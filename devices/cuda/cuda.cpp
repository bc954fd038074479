// What only CUDA has: contexts, stream ids, virtual memory and the L2 window.

#include "devices/cuda/cuda.hpp"

#include "devices/cuda/api.hpp"
#include "devices/cuda/device_facts.hpp"
#include "devices/cuda/persisting_cache.hpp"
#include "devices/gpu/gpu_driver.hpp"

#include <bit>

namespace troupe::detail {
namespace {

class cuda_driver final : public gpu_driver<cuda_api, cuda_device_facts>,
                          capability::virtual_memory,
                          capability::fast_memory {
public:
  using gpu_driver::gpu_driver;

  capability::virtual_memory* virtual_memory() noexcept override {
    return page_bytes() != 0 ? this : nullptr;
  }
  capability::fast_memory* fast_memory() noexcept override { return this; }

  // A thread with no device says that it has device 0, and setting that back would create a context
  // there. The stack of contexts can put back "none".
  status enter(int& former) override {
    const status pushed = TROUPE_CALL(cuCtxPushCurrent, facts_.context);
    former = pushed ? relax_thread() : -1;
    return pushed;
  }

  void leave(int former) noexcept override {
    restore_thread(former);
    CUcontext ours = nullptr;
    api_.cuCtxPopCurrent(&ours);
  }

  // Without the blocking flag a watcher would spin on a core for as long as its stream is busy.
  status create_event(native_event& event) override {
    return make_event(event, cudaEventDisableTiming | cudaEventBlockingSync);
  }

  status reserve(std::size_t bytes, void*& address) override {
    CUdeviceptr start = 0;
    const status result = TROUPE_CALL(cuMemAddressReserve, &start, bytes, page_bytes(), 0, 0);
    address = std::bit_cast<void*>(start);
    return result;
  }

  status unreserve(void* address, std::size_t bytes) override {
    return TROUPE_RELEASE(cuMemAddressFree, std::bit_cast<CUdeviceptr>(address), bytes);
  }

  // A GPU that shares the host's memory can have more to give than it reports as free.
  status check_room(std::size_t bytes) override {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    if (facts_.integrated || bytes < 32 * page_bytes())
      return {};
    const status asked = TROUPE_CALL(memory_info, &free_bytes, &total_bytes);
    if (!asked || bytes <= free_bytes)
      return asked;
    return {status::out_of_memory, cudaErrorMemoryAllocation, api_.memory_info.name,
            "too little is free"};
  }

  status map_frame(void* address, std::size_t bytes, native_frame& frame,
                   std::uint64_t& calls) override {
    CUmemGenericAllocationHandle handle = frame;
    status result = frame == no_frame ? create_pages(handle, bytes, calls) : status{};
    if (!result)
      return result;
    ++calls;
    if ((result = TROUPE_CALL(cuMemMap, std::bit_cast<CUdeviceptr>(address), bytes, 0, handle, 0)))
      result = open_pages(address, bytes, calls);
    if (result)
      frame = handle;
    else if (frame == no_frame)
      (void)release_frame(handle, bytes);
    return result;
  }

  status release_frame(native_frame frame, std::size_t /*bytes*/) override {
    return TROUPE_RELEASE(cuMemRelease, frame);
  }

  // The handle is released at once: its pages live on until they are unmapped.
  status map(void* address, std::size_t bytes, std::uint64_t& calls) override {
    CUmemGenericAllocationHandle handle = 0;
    if (const status made = create_pages(handle, bytes, calls); !made)
      return made;
    calls += 2;
    const status mapped =
        TROUPE_CALL(cuMemMap, std::bit_cast<CUdeviceptr>(address), bytes, 0, handle, 0);
    (void)TROUPE_CALL(cuMemRelease, handle); // Fails only with the context, as the next call will.
    return mapped ? open_pages(address, bytes, calls) : mapped;
  }

  status unmap(void* address, std::size_t bytes) override {
    return TROUPE_RELEASE(cuMemUnmap, std::bit_cast<CUdeviceptr>(address), bytes);
  }

  status keep_in_cache(native_stream stream, void* address, std::size_t bytes,
                       std::size_t total_bytes) override {
    return cache_.keep(as_stream(stream), address, bytes, total_bytes);
  }

  status describe_stream(native_stream stream, stream_facts& facts) override {
    // What null means depends on how the caller was compiled, so it is never passed on.
    cudaStream_t named = stream != nullptr ? as_stream(stream) : cudaStreamLegacy;
    facts.native = named;
    facts.per_thread = named == cudaStreamPerThread;
    facts.capturing = !facts.per_thread && is_capturing(named);
    if (facts.per_thread || facts.capturing) { // To ask even for its flags would spoil a capture.
      facts.may_be_foreign = facts.capturing;
      facts.can_capture = facts.capturing && named != cudaStreamLegacy;
      return {};
    }

    unsigned flags = 0;
    status result = named != cudaStreamLegacy ? TROUPE_CALL(stream_flags, named, &flags) : status{};
    facts.can_capture = (flags & cudaStreamNonBlocking) != 0;
    if (!result)
      return result;

    unsigned long long id = 0;
    CUcontext context = nullptr;
    result = TROUPE_CALL(cudaStreamGetId, named, &id);
    if (result)
      result = find_context(named, context);
    facts.id = id;
    facts.foreign = context != facts_.context;
    return result;
  }

  status share_pages(int peer, void* address, std::size_t bytes) override {
    const CUmemAccessDesc rights{{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return TROUPE_CALL(cuMemSetAccess, std::bit_cast<CUdeviceptr>(address), bytes, &rights, 1);
  }

private:
  [[nodiscard]] std::size_t page_bytes() const noexcept { return facts_.traits.page_bytes; }

  /// A green context only shares out the processors, so its streams count as the primary one's.
  status find_context(cudaStream_t stream, CUcontext& context) {
    CUgreenCtx green = nullptr;
    return api_.stream_contexts.address != nullptr
               ? TROUPE_CALL(stream_contexts, stream, &context, &green)
               : TROUPE_CALL(cuStreamGetCtx, stream, &context);
  }

  /// Lets this device touch a new mapping, or else unmaps it.
  status open_pages(void* address, std::size_t bytes, std::uint64_t& calls) {
    ++calls;
    const status opened = share_pages(index_, address, bytes);
    if (!opened) {
      ++calls;
      (void)unmap(address, bytes); // The first failure is the one to report.
    }
    return opened;
  }

  /// A driver may refuse what its attributes promise, as under some hypervisors.
  status create_pages(CUmemGenericAllocationHandle& handle, std::size_t bytes,
                      std::uint64_t& calls) {
    ++calls;
    const status made = TROUPE_CALL(cuMemCreate, &handle, bytes, page_kind_, 0);
    if (page_kind_ == &facts_.page ||
        (made.code != status::unsupported && made.code != status::failed))
      return made;
    ++calls;
    const status plain = TROUPE_CALL(cuMemCreate, &handle, bytes, &facts_.page, 0);
    if (plain)
      page_kind_ = &facts_.page;
    return plain;
  }

  const CUmemAllocationProp* page_kind_ = &facts_.shareable_page; // Only the device actor maps.
  persisting_cache cache_{api_, facts_};
};

} // namespace

std::unique_ptr<backend> load_cuda(const config& settings) {
  return std::make_unique<gpu_backend<cuda_api, cuda_driver>>(settings.cuda_library);
}

} // namespace troupe::detail
