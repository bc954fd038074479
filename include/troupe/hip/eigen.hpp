#pragma once

/// @file
/// Opt-in: needs Eigen's headers and HIP. Any compiler can pass the device around, but only hipcc
/// can evaluate an expression on it. Eigen serves one vendor in a program, so not CUDA as well.

#if !defined(EIGEN_USE_GPU) || !defined(EIGEN_USE_HIP)
#if defined(EIGEN_CXX11_TENSOR_TENSOR_H) || (defined(__HIPCC__) && defined(EIGEN_WORLD_VERSION))
#error "Define EIGEN_USE_GPU and EIGEN_USE_HIP, or include troupe/hip/eigen.hpp, before Eigen"
#endif
#endif
#ifndef EIGEN_USE_GPU
#define EIGEN_USE_GPU
#endif
#ifndef EIGEN_USE_HIP
#define EIGEN_USE_HIP
#endif

#include "troupe/detail/eigen_handle.hpp"
#include "troupe/hip/detail/handle.hpp"

#include <cstddef>

namespace troupe::detail {

struct hip_for_eigen : hip_handle {
  static hipDeviceProp_t properties_of(int index) {
    hipDeviceProp_t properties{};
    hip::check(hipGetDeviceProperties(&properties, index), "hipGetDeviceProperties");
    return properties;
  }

  static void zero(void* address, std::size_t bytes, hipStream_t stream) {
    hip::check(hipMemsetAsync(address, 0, bytes, stream), "hipMemsetAsync");
  }
};

} // namespace troupe::detail

namespace troupe::hip {

/// The stream's Eigen device, made on first use. It allocates from `t.allocator()`, and its
/// scratchpad and semaphore are in `t.workspace`. Use it only in this task, on its thread: ask
/// again in the next task. Throws as `stream`, `check`, `task::resource` and `task::workspace` do,
/// and evaluating an expression throws as `allocator::allocate` does.
inline const Eigen::GpuDevice& eigen_device(task& t) {
  return t.resource<detail::eigen_handle<detail::hip_for_eigen>>().lend(t);
}

} // namespace troupe::hip
