#pragma once

// The functions that CUDA's runtime and HIP have in common, and how troupe calls a vendor's.

#include "devices/driver.hpp"

// troupe's name for each, then CUDA's and HIP's. They take the same arguments.
// clang-format off
#define TROUPE_GPU_FUNCTIONS(X)                                                                    \
  X(driver_version,   cudaDriverGetVersion,                hipDriverGetVersion)                    \
  X(runtime_version,  cudaRuntimeGetVersion,               hipRuntimeGetVersion)                   \
  X(error_name,       cudaGetErrorName,                    hipGetErrorName)                        \
  X(take_last_error,  cudaGetLastError,                    hipGetLastError)                        \
  X(peek_last_error,  cudaPeekAtLastError,                 hipPeekAtLastError)                     \
  X(count_devices,    cudaGetDeviceCount,                  hipGetDeviceCount)                      \
  X(set_device,       cudaSetDevice,                       hipSetDevice)                           \
  X(can_access_peer,  cudaDeviceCanAccessPeer,             hipDeviceCanAccessPeer)                 \
  X(enable_peer,      cudaDeviceEnablePeerAccess,          hipDeviceEnablePeerAccess)              \
  X(memory_info,      cudaMemGetInfo,                      hipMemGetInfo)                          \
  X(allocate,         cudaMalloc,                          hipMalloc)                              \
  X(free,             cudaFree,                            hipFree)                                \
  X(allocate_pinned,  cudaHostAlloc,                       hipHostMalloc)                          \
  X(free_pinned,      cudaFreeHost,                        hipHostFree)                            \
  X(copy,             cudaMemcpyAsync,                     hipMemcpyAsync)                         \
  X(copy_between,     cudaMemcpyPeerAsync,                 hipMemcpyPeerAsync)                     \
  X(fill,             cudaMemsetAsync,                     hipMemsetAsync)                         \
  X(priority_range,   cudaDeviceGetStreamPriorityRange,    hipDeviceGetStreamPriorityRange)        \
  X(create_stream,    cudaStreamCreateWithPriority,        hipStreamCreateWithPriority)            \
  X(destroy_stream,   cudaStreamDestroy,                   hipStreamDestroy)                       \
  X(stream_flags,     cudaStreamGetFlags,                  hipStreamGetFlags)                      \
  X(wait_for_device,  cudaDeviceSynchronize,               hipDeviceSynchronize)                   \
  X(wait_for_stream,  cudaStreamSynchronize,               hipStreamSynchronize)                   \
  X(create_event,     cudaEventCreateWithFlags,            hipEventCreateWithFlags)                \
  X(destroy_event,    cudaEventDestroy,                    hipEventDestroy)                        \
  X(record,           cudaEventRecord,                     hipEventRecord)                         \
  X(order_after,      cudaStreamWaitEvent,                 hipStreamWaitEvent)                     \
  X(wait_for_event,   cudaEventSynchronize,                hipEventSynchronize)                    \
  X(exchange_mode,    cudaThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode)     \
  X(is_capturing,     cudaStreamIsCapturing,               hipStreamIsCapturing)                   \
  X(begin_capture,    cudaStreamBeginCapture,              hipStreamBeginCapture)                  \
  X(end_capture,      cudaStreamEndCapture,                hipStreamEndCapture)                    \
  X(graph_nodes,      cudaGraphGetNodes,                   hipGraphGetNodes)                       \
  X(destroy_capture,  cudaGraphDestroy,                    hipGraphDestroy)                        \
  X(instantiate,      cudaGraphInstantiateWithFlags,       hipGraphInstantiateWithFlags)           \
  X(launch_graph,     cudaGraphLaunch,                     hipGraphLaunch)                         \
  X(destroy_graph,    cudaGraphExecDestroy,                hipGraphExecDestroy)
// clang-format on

/// Calls a function of `api_` and gives its status, which carries the vendor's name for it.
#define TROUPE_CALL(function, ...) api_.check(api_.function(__VA_ARGS__), api_.function.name)

/// The same for a call that gives something back, which must not keep the rest from following.
#define TROUPE_RELEASE(function, ...) call_to_release(api_, api_.function, __VA_ARGS__)

namespace troupe::detail {

/// A function that is looked up by its name at run time, and then called like its pointer.
template <class Pointer>
struct named_function {
  operator Pointer() const noexcept { return address; }

  const char* name;
  Pointer address = nullptr;
};

template <class Api, class Function, class... Args>
status call_to_release(const Api& api, const Function& function, Args... args) noexcept {
  try {
    return api.check(function(args...), function.name);
  } catch (...) {
    return {status::lost, 0, function.name, "it threw an exception"};
  }
}

} // namespace troupe::detail
