// A CUDA runtime for benchmarks, with one device that does no work. Each call takes as long as
// prices.hpp says, and each kernel as long as it asks. This file has the calls that cost nothing.

#include "benchmarks/priced_cudart/call.hpp"

#include <cstdio>
#include <map>

namespace priced {
namespace {

/// Converts to a driver function of any signature, which succeeds and does nothing.
constexpr auto succeed = [](auto...) { return unpriced(CUDA_SUCCESS); };

CUresult get_device(CUdevice* device, int index) {
  *device = index;
  return succeed();
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED ? 1 : 0;
  return succeed();
}

CUresult get_name(char* name, int room, CUdevice) {
  std::snprintf(name, static_cast<std::size_t>(room), "stand-in with an H100's prices");
  return succeed();
}

void* driver_function(std::string_view name) {
  if (void* found = memory_function(name))
    return found;
  const std::map<std::string_view, void*> functions{
      {"cuCtxGetCurrent", erased<PFN_cuCtxGetCurrent_v4000>(succeed)},
      {"cuCtxPopCurrent", erased<PFN_cuCtxPopCurrent_v4000>(succeed)},
      {"cuCtxPushCurrent", erased<PFN_cuCtxPushCurrent_v4000>(succeed)},
      {"cuDeviceGet", erased<PFN_cuDeviceGet_v2000>(get_device)},
      {"cuDeviceGetAttribute", erased<PFN_cuDeviceGetAttribute_v2000>(get_attribute)},
      {"cuDeviceGetName", erased<PFN_cuDeviceGetName_v2000>(get_name)},
      {"cuGetErrorName", erased<PFN_cuGetErrorName_v6000>(succeed)},
      {"cuLaunchKernel", erased<PFN_cuLaunchKernel_v4000>(launch)},
      {"cuModuleGetFunction", erased<PFN_cuModuleGetFunction_v2000>(succeed)},
      {"cuModuleLoadData", erased<PFN_cuModuleLoadData_v2000>(succeed)},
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
  return unpriced();
}

} // namespace
} // namespace priced

using namespace priced;

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  if (found != nullptr)
    *found = cudaDriverEntryPointSuccess;
  return answer(function, driver_function(name));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::size_t free_bytes = 0;
  return cudaMemGetInfo(&free_bytes, &properties->totalGlobalMem);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return answer(least, *greatest = 0);
}

// clang-format off
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaStreamGetFlags(cudaStream_t, unsigned* flags) { return answer(flags, 0U); }
const char* cudaGetErrorName(cudaError_t) { return "an error of the stand-in"; }
const char* cudaGetErrorString(cudaError_t code) { return cudaGetErrorName(code); }

cudaError_t cudaGetLastError() { return unpriced(); }
cudaError_t cudaPeekAtLastError() { return unpriced(); }
cudaError_t cudaSetDevice(int) { return unpriced(); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return unpriced(); }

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
cudaError_t cudaUserObjectCreate(cudaUserObject_t*, void*, cudaHostFn_t, unsigned,
                                 unsigned) { return absent; }
cudaError_t cudaGraphRetainUserObject(cudaGraph_t, cudaUserObject_t, unsigned,
                                      unsigned) { return absent; }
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
// clang-format on

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
