#pragma once

/// @file
/// Opt-in: needs the CUDA runtime's header.

#include "troupe/detail/gpu_handle.hpp"

#include <cuda_runtime_api.h>

namespace troupe::cuda {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, unless `status` is a
/// success. It first clears the thread's last error, so a task that recovers does not fail.
/// Any thread may call this, and the overloads for the libraries' statuses.
inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess)
    return;
  cudaGetLastError();
  detail::throw_gpu_status(call, cudaGetErrorName(status), status == cudaErrorMemoryAllocation,
                           status == cudaErrorNotSupported);
}

/// The stream to launch the task's kernels on. Like every handle in this namespace, it is valid
/// only on the task's thread, until the task returns. Throws `not_supported` on other devices. A
/// launch that CUDA refuses fails the task, whether the program links the runtime statically or
/// not.
inline cudaStream_t stream(task& t) {
  void* const native = detail::native_stream_on(device_kind::cuda, "CUDA", t);
  detail::check_launches_with(
      t, [] { check(cudaGetLastError(), "launching work"); }, cudaPeekAtLastError() != cudaSuccess);
  return static_cast<cudaStream_t>(native);
}

} // namespace troupe::cuda
