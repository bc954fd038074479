#pragma once

/// @file
/// Opt-in: needs Eigen's headers and the CUDA runtime. Any compiler can pass the device around, but
/// only nvcc can evaluate an expression on it.

#ifndef EIGEN_USE_GPU
#if defined(EIGEN_CXX11_TENSOR_TENSOR_H) || (defined(__CUDACC__) && defined(EIGEN_WORLD_VERSION))
#error "Define EIGEN_USE_GPU, or include troupe/cuda/eigen.hpp, before any of Eigen's headers"
#endif
#define EIGEN_USE_GPU
#endif

#include "troupe/cuda/detail/handle.hpp"
#include "troupe/detail/eigen_handle.hpp"

#include <cstddef>

namespace troupe::detail {

struct cuda_for_eigen : cuda_handle {
  static cudaDeviceProp properties_of(int index) {
    cudaDeviceProp properties{};
    cuda::check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    return properties;
  }

  static void zero(void* address, std::size_t bytes, cudaStream_t stream) {
    cuda::check(cudaMemsetAsync(address, 0, bytes, stream), "cudaMemsetAsync");
  }
};

} // namespace troupe::detail

namespace troupe::cuda {

/// The stream's Eigen device, made on first use. It allocates from `t.allocator()`, and its
/// scratchpad and semaphore are in `t.workspace`. Use it only in this task, on its thread: ask
/// again in the next task. Throws as `stream`, `check`, `task::resource` and `task::workspace` do,
/// and evaluating an expression throws as `allocator::allocate` does.
inline const Eigen::GpuDevice& eigen_device(task& t) {
  stream(t); // Eigen does not check its launches, and this has the task do so.
  return t.resource<detail::eigen_handle<detail::cuda_for_eigen>>().lend(t);
}

} // namespace troupe::cuda
