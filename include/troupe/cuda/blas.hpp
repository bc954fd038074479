#pragma once

/// @file
/// Opt-in: needs cuBLAS's header. A program that calls `blas` links its own cuBLAS.

#include "troupe/cuda/detail/blas_status.hpp"
#include "troupe/cuda/detail/handle.hpp"
#include "troupe/device.hpp"

#include <cublas_v2.h>

#include <cstddef>
#include <string>

namespace troupe::cuda {

/// How far cuBLAS may round `float` inputs for speed. Every mode uses tensor cores where that
/// loses nothing, as it does for half-precision inputs.
enum class blas_mode {
  /// Not at all. `CUBLAS_DEFAULT_MATH`.
  standard,

  /// To half precision, which keeps 10 bits of mantissa and overflows past 65,504. This is the
  /// deprecated `CUBLAS_TENSOR_OP_MATH`, for code that depends on it; prefer `tf32`.
  tensor_core,

  /// To TF32, which keeps 10 bits of mantissa and the whole range. `CUBLAS_TF32_TENSOR_OP_MATH`.
  tf32,
};

} // namespace troupe::cuda

namespace troupe::detail {

template <cublasMath_t Math>
class blas_handle : public cuda_handle {
public:
  explicit blas_handle(task& first_user)
      : workspace_bytes_(advised_workspace(first_user.device().properties().compute_major)) {
    cuda::check(cublasCreate(&handle_), "cublasCreate");
  }

  ~blas_handle() { cublasDestroy(handle_); }

  // The mode is set here so that a failure leaves the handle to the runtime, which knows when it is
  // safe to destroy one.
  void bind(cudaStream_t stream) {
    cuda::check(cublasSetStream(handle_, stream), "cublasSetStream");
    cuda::check(cublasSetMathMode(handle_, Math), "cublasSetMathMode");
  }

  // The workspace moves when it grows, and is another block in each capture.
  cublasHandle_t lend(task& t) {
    cuda::check(cublasSetWorkspace(handle_, t.workspace(workspace_bytes_), workspace_bytes_),
                "cublasSetWorkspace");
    return handle_;
  }

private:
  /// NVIDIA advises 32 MiB for Hopper and Blackwell, and 4 MiB for what came before.
  static std::size_t advised_workspace(int compute_major) {
    return std::size_t{compute_major >= 9 ? 32U : 4U} << 20U;
  }

  std::size_t workspace_bytes_;
  cublasHandle_t handle_ = nullptr;
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's cuBLAS handle for `mode`, made on first use, bound to the stream and given
/// `t.workspace`. Use it only in this task, on its thread: ask again in the next task, and put back
/// any setting changed. Throws as `stream`, `check`, `task::resource` and `task::workspace` do.
///
/// It is an object so that, like the other handles' functions, it is a task too:
/// `s.run(cuda::blas)` makes the handle ahead of a capture.
inline constexpr auto blas = [](task& t, blas_mode mode = blas_mode::standard) -> cublasHandle_t {
  switch (mode) {
  case blas_mode::standard:
    return t.resource<detail::blas_handle<CUBLAS_DEFAULT_MATH>>().lend(t);
  case blas_mode::tensor_core:
    return t.resource<detail::blas_handle<CUBLAS_TENSOR_OP_MATH>>().lend(t);
  case blas_mode::tf32:
    return t.resource<detail::blas_handle<CUBLAS_TF32_TENSOR_OP_MATH>>().lend(t);
  }
  throw error{errc::invalid_argument,
              "cuda::blas has no mode " + std::to_string(static_cast<int>(mode))};
};

} // namespace troupe::cuda
