#pragma once

/// @file
/// Opt-in: needs cuDNN's header. A program that calls `dnn` links its own cuDNN.

#include "troupe/cuda/detail/handle.hpp"

#include <cudnn.h>

namespace troupe::cuda {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS)
    return;
#if CUDNN_MAJOR >= 9
  const bool no_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  const bool refused = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
#else
  const bool no_memory = status == CUDNN_STATUS_ALLOC_FAILED;
  const bool refused = status == CUDNN_STATUS_NOT_SUPPORTED;
#endif
  detail::throw_gpu_status(call, cudnnGetErrorString(status), no_memory, refused);
}

} // namespace troupe::cuda

namespace troupe::detail {

/// The process's first `cudnnCreate` must finish before another starts. Other threads wait while a
/// static is initialised, and one of them takes over if that throws. The function is visible so
/// that shared libraries have the static in common.
TROUPE_API inline cudnnHandle_t create_dnn_handle() {
  cudnnHandle_t made = nullptr;
  const auto create = [&made] { cuda::check(cudnnCreate(&made), "cudnnCreate"); };
  [[maybe_unused]] static const bool first_is_made = (create(), true);
  if (made == nullptr)
    create();
  return made;
}

struct dnn_handle : cuda_handle {
  ~dnn_handle() { cudnnDestroy(handle); }

  void bind(cudaStream_t stream) { cuda::check(cudnnSetStream(handle, stream), "cudnnSetStream"); }

  cudnnHandle_t handle = create_dnn_handle();
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's cuDNN handle, made on first use and bound to the stream. Use it only in this task,
/// on its thread. Pass `t.workspace(bytes)` to the calls that take a workspace. While the process's
/// first handle is being made, other threads wait here. Throws as `stream`, `check` and
/// `task::resource` do.
inline cudnnHandle_t dnn(task& t) {
  return t.resource<detail::dnn_handle>().handle;
}

} // namespace troupe::cuda
