#pragma once

/// @file
/// Opt-in: needs rocBLAS's header, from ROCm 5.7 on. A program that calls `blas` links its own.

#include "troupe/device.hpp"
#include "troupe/hip/detail/handle.hpp"

#include <rocblas/rocblas.h>

#include <cstddef>
#include <string>

namespace troupe::hip {

/// How far rocBLAS may round `float` inputs for speed.
enum class blas_mode {
  /// Not at all. `rocblas_default_math`.
  standard,

  /// To XF32, which like TF32 keeps 10 bits of mantissa and the whole range, or not at all on a GPU
  /// that lacks it. `rocblas_xf32_xdl_math_op`.
  xf32,
};

/// Throws `out_of_memory`, `not_supported` or `driver_failed`, naming `call`, on a failure. A call
/// that only ran slower for want of workspace is none.
inline void check(rocblas_status status, const char* call) {
  if (status != rocblas_status_success && status != rocblas_status_perf_degraded)
    detail::throw_gpu_status(call, rocblas_status_to_string(status),
                             status == rocblas_status_memory_error,
                             status == rocblas_status_not_implemented);
}

} // namespace troupe::hip

namespace troupe::detail {

template <rocblas_math_mode Math>
class hip_blas_handle : public hip_handle {
public:
  explicit hip_blas_handle(task& first_user)
      : workspace_bytes_(usual_workspace(first_user.device().properties())) {
    hip::check(rocblas_create_handle(&handle_), "rocblas_create_handle");
  }

  ~hip_blas_handle() { rocblas_destroy_handle(handle_); }

  // A new handle has a workspace of its own, which it frees on being given any other. That waits
  // for the device, so it is done here, outside a capture.
  void bind(hipStream_t stream) {
    hip::check(rocblas_set_workspace(handle_, nullptr, 0), "rocblas_set_workspace");
    hip::check(rocblas_set_stream(handle_, stream), "rocblas_set_stream");
    hip::check(rocblas_set_math_mode(handle_, Math), "rocblas_set_math_mode");
  }

  // The workspace moves when it grows, and is another block in each capture.
  rocblas_handle lend(task& t) {
    hip::check(rocblas_set_workspace(handle_, t.workspace(workspace_bytes_), workspace_bytes_),
               "rocblas_set_workspace");
    return handle_;
  }

private:
  /// What rocBLAS would take for itself: more from gfx940 to the end of that family.
  static std::size_t usual_workspace(const device_properties& gpu) {
    return std::size_t{gpu.compute_major == 9 && gpu.compute_minor >= 4 ? 128U : 32U} << 20U;
  }

  std::size_t workspace_bytes_;
  rocblas_handle handle_ = nullptr;
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's rocBLAS handle for `mode`, made on first use, bound to the stream and given
/// `t.workspace`. Making it waits for the whole device. Use it only in this task, on its thread:
/// ask again in the next task, and put back any setting changed. Throws as `stream`, `check`,
/// `task::resource` and `task::workspace` do.
///
/// It is an object so that, like the other handles' functions, it is a task too.
inline constexpr auto blas = [](task& t, blas_mode mode = blas_mode::standard) -> rocblas_handle {
  switch (mode) {
  case blas_mode::standard:
    return t.resource<detail::hip_blas_handle<rocblas_default_math>>().lend(t);
  case blas_mode::xf32:
    return t.resource<detail::hip_blas_handle<rocblas_xf32_xdl_math_op>>().lend(t);
  }
  throw error{errc::invalid_argument,
              "hip::blas has no mode " + std::to_string(static_cast<int>(mode))};
};

} // namespace troupe::hip
