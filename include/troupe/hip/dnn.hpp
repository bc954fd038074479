#pragma once

/// @file
/// Opt-in: needs MIOpen's header. A program that calls `dnn` links its own MIOpen.

#include "troupe/hip/detail/handle.hpp"

#include <miopen/miopen.h>

namespace troupe::hip {

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure.
inline void check(miopenStatus_t status, const char* call) {
  if (status != miopenStatusSuccess)
    detail::throw_gpu_status(call, miopenGetErrorString(status), status == miopenStatusAllocFailed,
                             status == miopenStatusNotImplemented ||
                                 status == miopenStatusUnsupportedOp);
}

} // namespace troupe::hip

namespace troupe::detail {

struct hip_dnn_handle : hip_handle {
  hip_dnn_handle() { hip::check(miopenCreate(&handle), "miopenCreate"); }
  ~hip_dnn_handle() { miopenDestroy(handle); }

  void bind(hipStream_t stream) { hip::check(miopenSetStream(handle, stream), "miopenSetStream"); }

  miopenHandle_t handle = nullptr;
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's MIOpen handle, made on first use and bound to the stream. Use it only in this task,
/// on its thread. Pass `t.workspace(bytes)` to the calls that take a workspace. Throws as `stream`,
/// `check` and `task::resource` do.
inline miopenHandle_t dnn(task& t) {
  return t.resource<detail::hip_dnn_handle>().handle;
}

} // namespace troupe::hip
