// A CUDA runtime in which nothing takes time, so that a benchmark sees only an allocator's own
// work. It has one device, whose events finish at once and whose memory is only addresses. It takes
// no locks, checks nothing and never runs out.

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>

namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20U;
constexpr std::size_t memory_bytes = std::size_t{16} << 30U;

/// Addresses that nobody else has. They serve as handles too.
template <class Result>
Result fresh(std::size_t bytes = 1) {
  static std::atomic<std::uintptr_t> next = std::uintptr_t{1} << 52U;
  return std::bit_cast<Result>(next.fetch_add((bytes / page_bytes + 1) * page_bytes));
}

/// Converts to a driver function of any signature, which succeeds and does nothing.
constexpr auto succeed = [](auto...) { return CUDA_SUCCESS; };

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
  return CUDA_SUCCESS;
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
      {"cuMemAddressFree", erased<PFN_cuMemAddressFree_v10020>(succeed)},
      {"cuMemAddressReserve", erased<PFN_cuMemAddressReserve_v10020>(reserve)},
      {"cuMemCreate", erased<PFN_cuMemCreate_v10020>(succeed)},
      {"cuMemGetAllocationGranularity",
       erased<PFN_cuMemGetAllocationGranularity_v10020>(get_granularity)},
      {"cuMemMap", erased<PFN_cuMemMap_v10020>(succeed)},
      {"cuMemRelease", erased<PFN_cuMemRelease_v10020>(succeed)},
      {"cuMemSetAccess", erased<PFN_cuMemSetAccess_v10020>(succeed)},
      {"cuMemUnmap", erased<PFN_cuMemUnmap_v10020>(succeed)},
      {"cuStreamGetCtx", erased<PFN_cuStreamGetCtx_v9020>(succeed)},
  };
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : nullptr;
}

template <class T>
cudaError_t answer(T* result, T value) {
  *result = value;
  return cudaSuccess;
}

} // namespace

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  return answer(function, driver_function(name));
}

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = memory_bytes;
  return answer(total_bytes, memory_bytes);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return answer(pointer, fresh<void*>(bytes));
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

cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaFree(void*) { return cudaSuccess; }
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

// It has no graphs, no peers and no cache.
constexpr cudaError_t absent = cudaErrorNotSupported;
cudaError_t cudaCtxResetPersistingL2Cache() { return absent; }
cudaError_t cudaDeviceCanAccessPeer(int*, int, int) { return absent; }
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return absent; }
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
// clang-format on

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
