#pragma once

#include "devices/gpu/functions.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <string>

// Besides those in common with HIP.
// clang-format off
#define TROUPE_CUDA_RUNTIME_FUNCTIONS(X) \
  X(cudaCtxResetPersistingL2Cache)       \
  X(cudaDeviceGetLimit)                  \
  X(cudaDeviceSetLimit)                  \
  X(cudaGetDriverEntryPointByVersion)    \
  X(cudaStreamGetId)                     \
  X(cudaStreamSetAttribute)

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

namespace troupe::detail {

/// The CUDA functions that troupe calls, found at run time so that nothing links against CUDA.
struct cuda_api {
  using stream = cudaStream_t;
  using event = cudaEvent_t;
  using capture = cudaGraph_t;
  using graph = cudaGraphExec_t;

  static constexpr unsigned portable = cudaHostAllocPortable;
  static constexpr unsigned non_blocking = cudaStreamNonBlocking;
  static constexpr auto any_direction = cudaMemcpyDefault;
  static constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
  static constexpr auto not_capturing = cudaStreamCaptureStatusNone;
  static constexpr auto implicit_capture = cudaErrorStreamCaptureImplicit;
  static constexpr auto peer_already_enabled = cudaErrorPeerAccessAlreadyEnabled;

  /// Opens `library`, or the usual one if that is empty, and counts the devices.
  /// Throws `no_such_device` with the reason if there are none.
  explicit cuda_api(const std::string& library);

  /// Classifies a result. A runtime error is also cleared from this thread's last-error slot, where
  /// the next kernel launch would otherwise find it.
  status check(cudaError_t result, const char* call) const;
  status check(CUresult result, const char* call) const;

  int device_count = 0;

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TROUPE_DECLARE(ours, cuda, hip) named_function<decltype(&::cuda)> ours{#cuda};
  TROUPE_GPU_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE

#define TROUPE_DECLARE(name) named_function<decltype(&::name)> name{#name};
  TROUPE_CUDA_RUNTIME_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE

#define TROUPE_DECLARE(name, version) named_function<PFN_##name##_v##version> name{#name};
  TROUPE_CUDA_DRIVER_FUNCTIONS(TROUPE_DECLARE)
#undef TROUPE_DECLARE
  // NOLINTEND(bugprone-macro-parentheses)

  /// The later form, which knows of green contexts. Null under a driver before 12.5.
  named_function<PFN_cuStreamGetCtx_v12050> stream_contexts{"cuStreamGetCtx"};

private:
  void find_devices();
  [[nodiscard]] void* find_driver_function(const char* name, unsigned version) const;
  [[nodiscard]] void* driver_function(const char* name) const;
};

} // namespace troupe::detail
