#pragma once

#include "devices/driver.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <string>

// clang-format off
#define TROUPE_CUDA_RUNTIME_FUNCTIONS(X) \
  X(cudaCtxResetPersistingL2Cache)       \
  X(cudaDeviceCanAccessPeer)             \
  X(cudaDeviceEnablePeerAccess)          \
  X(cudaDeviceGetLimit)                  \
  X(cudaDeviceGetStreamPriorityRange)    \
  X(cudaDeviceSetLimit)                  \
  X(cudaDriverGetVersion)                \
  X(cudaEventCreateWithFlags)            \
  X(cudaEventDestroy)                    \
  X(cudaEventRecord)                     \
  X(cudaEventSynchronize)                \
  X(cudaFree)                            \
  X(cudaFreeHost)                        \
  X(cudaGetDeviceCount)                  \
  X(cudaGetDriverEntryPointByVersion)    \
  X(cudaGetErrorName)                    \
  X(cudaGetLastError)                    \
  X(cudaGraphDestroy)                    \
  X(cudaGraphExecDestroy)                \
  X(cudaGraphGetNodes)                   \
  X(cudaGraphInstantiateWithFlags)       \
  X(cudaGraphLaunch)                     \
  X(cudaHostAlloc)                       \
  X(cudaMalloc)                          \
  X(cudaMemGetInfo)                      \
  X(cudaMemcpyAsync)                     \
  X(cudaMemcpyPeerAsync)                 \
  X(cudaMemsetAsync)                     \
  X(cudaPeekAtLastError)                 \
  X(cudaRuntimeGetVersion)               \
  X(cudaSetDevice)                       \
  X(cudaStreamBeginCapture)              \
  X(cudaStreamCreateWithPriority)        \
  X(cudaStreamDestroy)                   \
  X(cudaStreamEndCapture)                \
  X(cudaStreamGetFlags)                  \
  X(cudaStreamGetId)                     \
  X(cudaStreamIsCapturing)               \
  X(cudaStreamSetAttribute)              \
  X(cudaStreamSynchronize)               \
  X(cudaStreamWaitEvent)                 \
  X(cudaThreadExchangeStreamCaptureMode)

// Each with the version that fixed its signature.
#define TROUPE_CUDA_DRIVER_FUNCTIONS(X)   \
  X(cuCtxGetCurrent, 4000)                \
  X(cuCtxPopCurrent, 4000)                \
  X(cuCtxPushCurrent, 4000)               \
  X(cuDeviceGet, 2000)                    \
  X(cuDeviceGetAttribute, 2000)           \
  X(cuDeviceGetName, 2000)                \
  X(cuGetErrorName, 6000)                 \
  X(cuMemAddressFree, 10020)              \
  X(cuMemAddressReserve, 10020)           \
  X(cuMemCreate, 10020)                   \
  X(cuMemGetAllocationGranularity, 10020) \
  X(cuMemMap, 10020)                      \
  X(cuMemRelease, 10020)                  \
  X(cuMemSetAccess, 10020)                \
  X(cuMemUnmap, 10020)                    \
  X(cuStreamGetCtx, 9020)
// clang-format on

/// Calls a CUDA function through `api_` and gives its status, which carries the function's name.
#define TROUPE_CALL(function, ...) api_.check(api_.function(__VA_ARGS__), #function)

/// The same for a call that gives something back, which must not keep the rest from following.
#define TROUPE_RELEASE(function, ...) api_.release(#function, api_.function, __VA_ARGS__)

namespace troupe::detail {

/// The CUDA functions that troupe calls, found at run time so that nothing links against CUDA.
struct cuda_api {
  /// Opens `library`, or the usual one if that is empty, and counts the devices.
  /// Throws `no_such_device` with the reason if there are none.
  explicit cuda_api(const std::string& library);

  /// Classifies a result. A runtime error is also cleared from this thread's last-error slot, where
  /// the next kernel launch would otherwise find it.
  status check(cudaError_t result, const char* call) const;
  status check(CUresult result, const char* call) const;

  template <class Function, class... Args>
  status release(const char* call, Function function, Args... args) const noexcept {
    try {
      return check(function(args...), call);
    } catch (...) {
      return {status::lost, 0, call, "it threw an exception"};
    }
  }

  int device_count = 0;

#define TROUPE_DECLARE(name) decltype(&::name) name = nullptr; // NOLINT(bugprone-macro-parentheses)
  TROUPE_CUDA_RUNTIME_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE

#define TROUPE_DECLARE(name, version) PFN_##name##_v##version name = nullptr;
  TROUPE_CUDA_DRIVER_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE

private:
  void count_devices();
  [[nodiscard]] void* driver_function(const char* name) const;
};

} // namespace troupe::detail
