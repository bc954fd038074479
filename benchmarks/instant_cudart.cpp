// A CUDA runtime in which nothing takes time, so that a benchmark sees only an allocator's own
// work. It has one device, whose events finish at once and whose memory is only addresses. It
// checks nothing but the device's size, and takes a lock only to count what is allocated.

#include "benchmarks/instant_cudart.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20U;

std::atomic<std::uintptr_t> next_address = std::uintptr_t{1} << 52U;

/// Addresses that nobody else has. They serve as handles too.
template <class Result>
Result fresh(std::size_t bytes = 1) {
  return std::bit_cast<Result>(next_address.fetch_add((bytes / page_bytes + 1) * page_bytes));
}

/// Converts to a driver function of any signature, which succeeds and does nothing.
constexpr auto succeed = [](auto...) { return CUDA_SUCCESS; };

/// The device's memory. A page stays until it is both released and unmapped.
class ledger {
public:
  /// Never destroyed, since allocators free their memory at exit.
  static ledger& get() {
    static auto* only = new ledger;
    return *only;
  }

  /// Zero if it does not fit.
  std::uintptr_t take(std::size_t bytes) {
    const auto held = begin_call();
    if (bytes > size - used)
      return 0;
    peak = std::max(peak.load(), used += bytes);
    const auto give_back = [this, bytes](void*) { used -= bytes; };
    return holds_.emplace(fresh<std::uintptr_t>(bytes), hold{this, give_back}).first->first;
  }

  void map(std::uintptr_t address, std::uintptr_t taken) {
    const auto held = begin_call();
    holds_[address] = holds_.at(taken);
  }

  /// Of what was taken, or of the pages that are mapped in a range.
  void release(std::uintptr_t begin, std::size_t bytes = 1) {
    const auto held = begin_call();
    holds_.erase(holds_.lower_bound(begin), holds_.lower_bound(begin + bytes));
  }

  const std::size_t size = std::getenv(instant_size_variable) != nullptr
                               ? std::strtoull(std::getenv(instant_size_variable), nullptr, 10)
                               : std::size_t{80} << 30U;
  std::atomic<std::size_t> used{0};
  std::atomic<std::size_t> peak{0};
  std::atomic<std::size_t> calls{0};

private:
  using hold = std::shared_ptr<void>;

  std::unique_lock<std::mutex> begin_call() {
    ++calls;
    return std::unique_lock{lock_};
  }

  std::mutex lock_;
  std::map<std::uintptr_t, hold> holds_;
};

/// The same as `succeed`, but counted.
constexpr auto counted = [](auto...) {
  ++ledger::get().calls;
  return CUDA_SUCCESS;
};

CUresult create(CUmemGenericAllocationHandle* made, size_t bytes, const CUmemAllocationProp*,
                unsigned long long) {
  *made = ledger::get().take(bytes);
  return *made != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult release(CUmemGenericAllocationHandle taken) {
  ledger::get().release(taken);
  return CUDA_SUCCESS;
}

CUresult map(CUdeviceptr address, size_t, size_t, CUmemGenericAllocationHandle taken,
             unsigned long long) {
  ledger::get().map(address, taken);
  return CUDA_SUCCESS;
}

CUresult unmap(CUdeviceptr address, size_t bytes) {
  ledger::get().release(address, bytes);
  return CUDA_SUCCESS;
}

CUresult get_device(CUdevice* device, int index) {
  *device = index;
  return CUDA_SUCCESS;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult get_name(char* name, int room, CUdevice) {
  std::snprintf(name, static_cast<std::size_t>(room), "stand-in whose calls cost nothing");
  return CUDA_SUCCESS;
}

CUresult get_granularity(size_t* bytes, const CUmemAllocationProp*,
                         CUmemAllocationGranularity_flags) {
  *bytes = page_bytes;
  return CUDA_SUCCESS;
}

CUresult reserve(CUdeviceptr* begin, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  *begin = fresh<CUdeviceptr>(bytes);
  return counted();
}

template <class Pointer>
void* erased(Pointer function) {
  return reinterpret_cast<void*>(function);
}

void* driver_function(std::string_view name) {
  const std::map<std::string_view, void*> functions{
      {"cuCtxGetCurrent", erased<PFN_cuCtxGetCurrent_v4000>(succeed)},
      {"cuCtxPopCurrent", erased<PFN_cuCtxPopCurrent_v4000>(succeed)},
      {"cuCtxPushCurrent", erased<PFN_cuCtxPushCurrent_v4000>(succeed)},
      {"cuDeviceGet", erased<PFN_cuDeviceGet_v2000>(get_device)},
      {"cuDeviceGetAttribute", erased<PFN_cuDeviceGetAttribute_v2000>(get_attribute)},
      {"cuDeviceGetName", erased<PFN_cuDeviceGetName_v2000>(get_name)},
      {"cuGetErrorName", erased<PFN_cuGetErrorName_v6000>(succeed)},
      {"cuMemAddressFree", erased<PFN_cuMemAddressFree_v10020>(counted)},
      {"cuMemAddressReserve", erased<PFN_cuMemAddressReserve_v10020>(reserve)},
      {"cuMemCreate", erased<PFN_cuMemCreate_v10020>(create)},
      {"cuMemGetAllocationGranularity",
       erased<PFN_cuMemGetAllocationGranularity_v10020>(get_granularity)},
      {"cuMemMap", erased<PFN_cuMemMap_v10020>(map)},
      {"cuMemRelease", erased<PFN_cuMemRelease_v10020>(release)},
      {"cuMemSetAccess", erased<PFN_cuMemSetAccess_v10020>(counted)},
      {"cuMemUnmap", erased<PFN_cuMemUnmap_v10020>(unmap)},
      {"cuStreamGetCtx", erased<PFN_cuStreamGetCtx_v9020>(succeed)},
  };
  const auto found = functions.find(name);
  // PyTorch asks for more than it calls.
  return found != functions.end() ? found->second
                                  : erased(+[] { return CUDA_ERROR_NOT_SUPPORTED; });
}

template <class T>
cudaError_t answer(T* result, T value) {
  *result = value;
  return cudaSuccess;
}

} // namespace

instant_usage instant_usage_so_far() {
  return {ledger::get().peak, ledger::get().calls};
}

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  if (found != nullptr)
    *found = cudaDriverEntryPointSuccess;
  return answer(function, driver_function(name));
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = ledger::get().size - ledger::get().used;
  return answer(total_bytes, ledger::get().size);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  return answer(&properties->totalGlobalMem, ledger::get().size);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  *pointer = std::bit_cast<void*>(ledger::get().take(bytes));
  return *pointer != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* pointer) {
  ledger::get().release(std::bit_cast<std::uintptr_t>(pointer));
  return cudaSuccess;
}

// Unlike device memory, this has to exist: the host writes to it.
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return posix_memalign(pointer, 256, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* pointer) {
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return answer(stream, fresh<cudaStream_t>());
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  return answer(stream, fresh<cudaStream_t>());
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return answer(id, std::bit_cast<unsigned long long>(stream));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* state) {
  return answer(state, cudaStreamCaptureStatusNone);
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t, cudaStreamCaptureStatus* state,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return answer(state, cudaStreamCaptureStatusNone);
}
#endif

cudaError_t cudaUserObjectCreate(cudaUserObject_t*, void*, cudaHostFn_t, unsigned, unsigned) {
  return cudaErrorNotSupported;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t, cudaUserObject_t, unsigned, unsigned) {
  return cudaErrorNotSupported;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return answer(least, *greatest = 0);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return answer(event, fresh<cudaEvent_t>());
}

// clang-format off
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaStreamGetFlags(cudaStream_t, unsigned* flags) { return answer(flags, 0U); }
const char* cudaGetErrorName(cudaError_t) { return "an error of the stand-in"; }
const char* cudaGetErrorString(cudaError_t code) { return cudaGetErrorName(code); }

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind,
                            cudaStream_t) { return cudaSuccess; }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

// It has no graphs, no peers, no pools and no cache.
constexpr cudaError_t absent = cudaErrorNotSupported;
cudaError_t cudaCtxResetPersistingL2Cache() { return absent; }
cudaError_t cudaDeviceCanAccessPeer(int*, int, int) { return absent; }
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return absent; }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) { return absent; }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return absent; }
cudaError_t cudaMallocAsync(void**, size_t, cudaStream_t) { return absent; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return absent; }
cudaError_t cudaDeviceGetLimit(size_t*, cudaLimit) { return absent; }
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return absent; }
cudaError_t cudaGraphDestroy(cudaGraph_t) { return absent; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) { return absent; }
cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, size_t*) { return absent; }
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t*, cudaGraph_t,
                                          unsigned long long) { return absent; }
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { return absent; }
cudaError_t cudaMemcpyPeerAsync(void*, int, const void*, int, size_t,
                                cudaStream_t) { return absent; }
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) { return absent; }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*) { return absent; }
cudaError_t cudaStreamSetAttribute(cudaStream_t, cudaStreamAttrID,
                                   const cudaStreamAttrValue*) { return absent; }

// PyTorch's library does not load without these, though its allocator never calls them here.
cudaError_t cudaEventElapsedTime(float*, cudaEvent_t, cudaEvent_t) { return absent; }
cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t, cudaGraphNode_t*, cudaGraphEdgeData*,
                                         size_t*) { return absent; }
cudaError_t cudaIpcCloseMemHandle(void*) { return absent; }
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t*, void*) { return absent; }
cudaError_t cudaIpcOpenMemHandle(void**, cudaIpcMemHandle_t, unsigned) { return absent; }
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return absent; }
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t, const cudaMemAccessDesc*, size_t) { return absent; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return absent; }
cudaError_t cudaMemcpy(void*, const void*, size_t, cudaMemcpyKind) { return absent; }
cudaError_t cudaStreamQuery(cudaStream_t) { return absent; }
// clang-format on

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
