#include "devices/cuda/cuda.hpp"

#include "devices/cuda/api.hpp"
#include "devices/cuda/device_facts.hpp"
#include "devices/cuda/persisting_cache.hpp"

#include <bit>

namespace troupe::detail {
namespace {

class cuda_driver final : public driver {
public:
  cuda_driver(const cuda_api& api, int index) : api_(api), index_(index), facts_(api, index) {}

  [[nodiscard]] const driver_traits& traits() const noexcept override { return facts_.traits; }

  // In any other mode, a capture elsewhere in the process would bar this thread from allocating
  // and from waiting, and would be spoilt by the attempt.
  status activate() override {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    const status chosen = TROUPE_CALL(cudaSetDevice, index_);
    return chosen ? TROUPE_CALL(cudaThreadExchangeStreamCaptureMode, &mode) : chosen;
  }

  // A thread with no device says that it has device 0, and setting that back would create a context
  // there. The stack of contexts can put back "none".
  status enter(int& former) override {
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    const status pushed = TROUPE_CALL(cuCtxPushCurrent, facts_.context);
    former = pushed && api_.cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess ? mode : -1;
    return pushed;
  }

  void leave(int former) noexcept override {
    if (former != -1) {
      auto mode = static_cast<cudaStreamCaptureMode>(former);
      api_.cudaThreadExchangeStreamCaptureMode(&mode);
    }
    CUcontext ours = nullptr;
    api_.cuCtxPopCurrent(&ours);
  }

  status allocate(memory_kind kind, std::size_t bytes, void*& address) override {
    return kind == memory_kind::pinned
               ? TROUPE_CALL(cudaHostAlloc, &address, bytes, cudaHostAllocPortable)
               : TROUPE_CALL(cudaMalloc, &address, bytes);
  }

  status free(memory_kind kind, void* address) override {
    return kind == memory_kind::pinned ? TROUPE_RELEASE(cudaFreeHost, address)
                                       : TROUPE_RELEASE(cudaFree, address);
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

  // Each page is a mapping of its own, because CUDA unmaps only whole mappings.
  status map(void* address, std::size_t bytes) override {
    if (const status room = check_room(bytes); !room)
      return room;
    const auto start = std::bit_cast<CUdeviceptr>(address);
    status result;
    std::size_t mapped = 0;
    while (mapped < bytes && (result = map_page(start + mapped)))
      mapped += page_bytes();

    if (result)
      result = share_pages(index_, address, bytes);
    if (!result)
      (void)unmap(address, mapped); // The first failure is the one to report.
    return result;
  }

  status unmap(void* address, std::size_t bytes) override {
    const auto start = std::bit_cast<CUdeviceptr>(address);
    status first_failure;
    for (std::size_t offset = 0; offset < bytes; offset += page_bytes()) {
      const status result = TROUPE_RELEASE(cuMemUnmap, start + offset, page_bytes());
      if (first_failure)
        first_failure = result;
    }
    return first_failure;
  }

  // Non-blocking, so that the host's use of the legacy stream orders nothing here.
  status create_stream(int priority, native_stream& stream) override {
    cudaStream_t made = nullptr;
    const status result = TROUPE_CALL(cudaStreamCreateWithPriority, &made, cudaStreamNonBlocking,
                                      facts_.least_priority - priority);
    stream = made;
    return result;
  }

  status destroy_stream(native_stream stream) override {
    return TROUPE_RELEASE(cudaStreamDestroy, as_stream(stream));
  }

  status copy(native_stream stream, void* to, const void* from, std::size_t bytes,
              direction) override {
    return TROUPE_CALL(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, as_stream(stream));
  }

  status fill(native_stream stream, void* to, int byte, std::size_t bytes, side) override {
    return TROUPE_CALL(cudaMemsetAsync, to, byte, bytes, as_stream(stream));
  }

  status keep_in_cache(native_stream stream, void* address, std::size_t bytes,
                       std::size_t total_bytes) override {
    return cache_.keep(as_stream(stream), address, bytes, total_bytes);
  }

  status take_launch_error() override {
    return api_.check(api_.cudaGetLastError(), "cudaGetLastError");
  }

  int peek_launch_error() override { return api_.cudaPeekAtLastError(); }

  status describe_stream(native_stream stream, stream_facts& facts) override {
    // What null means depends on how the caller was compiled, so it is never passed on.
    cudaStream_t named = stream != nullptr ? as_stream(stream) : cudaStreamLegacy;
    facts.native = named;
    facts.per_thread = named == cudaStreamPerThread;
    facts.capturing = !facts.per_thread && is_capturing(named);
    if (facts.per_thread || facts.capturing)
      return {};

    unsigned long long id = 0;
    unsigned flags = 0;
    CUcontext context = nullptr;
    status result = TROUPE_CALL(cudaStreamGetId, named, &id);
    if (result)
      result = TROUPE_CALL(cuStreamGetCtx, named, &context);
    if (result && named != cudaStreamLegacy)
      result = TROUPE_CALL(cudaStreamGetFlags, named, &flags);
    facts.id = id;
    facts.foreign = context != facts_.context;
    facts.can_capture = (flags & cudaStreamNonBlocking) != 0;
    return result;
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
    return TROUPE_RELEASE(cudaEventDestroy, as_event(event));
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

  // The legacy stream counts as capturing while a stream that it orders against is.
  bool is_capturing(native_stream stream) override {
    cudaStreamCaptureStatus state = cudaStreamCaptureStatusNone;
    const status asked = TROUPE_CALL(cudaStreamIsCapturing, as_stream(stream), &state);
    return asked ? state != cudaStreamCaptureStatusNone
                 : asked.native_code == cudaErrorStreamCaptureImplicit;
  }

  // Relaxed, so that the host's threads may go on with whatever they are doing.
  status begin_capture(native_stream stream) override {
    return TROUPE_CALL(cudaStreamBeginCapture, as_stream(stream), cudaStreamCaptureModeRelaxed);
  }

  status end_capture(native_stream stream, native_graph& graph) override {
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t made = nullptr;
    std::size_t nodes = 0;
    status result = TROUPE_CALL(cudaStreamEndCapture, as_stream(stream), &captured);
    if (!result)
      return result;
    try {
      result = TROUPE_CALL(cudaGraphGetNodes, captured, nullptr, &nodes);
      if (result && nodes != 0)
        result = TROUPE_CALL(cudaGraphInstantiateWithFlags, &made, captured, 0);
    } catch (...) {
      (void)TROUPE_RELEASE(cudaGraphDestroy, captured);
      throw;
    }
    graph = result ? made : nullptr;
    const status destroyed =
        TROUPE_RELEASE(cudaGraphDestroy, captured); // The executable is a copy.
    return result && destroyed.code == status::lost ? destroyed : result;
  }

  status launch_graph(native_stream stream, native_graph graph) override {
    return TROUPE_CALL(cudaGraphLaunch, static_cast<cudaGraphExec_t>(graph), as_stream(stream));
  }

  status destroy_graph(native_graph graph) override {
    return TROUPE_RELEASE(cudaGraphExecDestroy, static_cast<cudaGraphExec_t>(graph));
  }

  status reach_peer(int peer) override {
    int outward = 0;
    int inward = 0;
    status result = TROUPE_CALL(cudaDeviceCanAccessPeer, &outward, index_, peer);
    if (result)
      result = TROUPE_CALL(cudaDeviceCanAccessPeer, &inward, peer, index_);
    if (!result)
      return result;
    if (outward == 0 || inward == 0)
      return {status::unsupported, 0, "cudaDeviceCanAccessPeer", "there is no path"};
    result = TROUPE_CALL(cudaDeviceEnablePeerAccess, peer, 0);
    return result.native_code == cudaErrorPeerAccessAlreadyEnabled ? status{} : result;
  }

  status share_pages(int peer, void* address, std::size_t bytes) override {
    const CUmemAccessDesc rights{{CU_MEM_LOCATION_TYPE_DEVICE, peer},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return TROUPE_CALL(cuMemSetAccess, std::bit_cast<CUdeviceptr>(address), bytes, &rights, 1);
  }

  // cudaMemcpyAsync would not do: it cannot stage mapped pages.
  status copy_between(native_stream stream, void* to, int to_device, const void* from,
                      int from_device, std::size_t bytes) override {
    return TROUPE_CALL(cudaMemcpyPeerAsync, to, to_device, from, from_device, bytes,
                       as_stream(stream));
  }

private:
  static cudaStream_t as_stream(native_stream stream) { return static_cast<cudaStream_t>(stream); }
  static cudaEvent_t as_event(native_event event) { return static_cast<cudaEvent_t>(event); }

  [[nodiscard]] std::size_t page_bytes() const noexcept { return facts_.traits.page_bytes; }

  /// Spares a large request that cannot fit from first taking every free page, one by one. A GPU
  /// that shares the host's memory can have more to give than it reports as free.
  status check_room(std::size_t bytes) {
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    if (facts_.integrated || bytes < 32 * page_bytes())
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
    if (const status made = TROUPE_CALL(cuMemCreate, &handle, page_bytes(), &facts_.page, 0); !made)
      return made;
    const status mapped = TROUPE_CALL(cuMemMap, address, page_bytes(), 0, handle, 0);
    (void)TROUPE_CALL(cuMemRelease, handle); // Fails only with the context, as the next call will.
    return mapped;
  }

  const cuda_api& api_;
  int index_;
  const cuda_device_facts facts_;
  persisting_cache cache_{api_, facts_};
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
