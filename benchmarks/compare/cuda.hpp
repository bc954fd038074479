#pragma once

// The device that the cases run on: the priced stand-in, or a GPU.

#include "benchmarks/priced_cudart/control.hpp"

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>

namespace contest {

inline bool is_modelled() {
  return priced_usage_so_far != nullptr;
}

/// Throws `does_not_fit` for want of memory.
void check(cudaError_t result);

/// Makes the device current, so that no case pays for its context.
void open_device();

/// Opens the device for a new allocator. The stand-in takes the size `bytes`, and starts its peak
/// again; zero is its usual size. On a GPU, the allocator has to keep to that size by itself.
void fresh_device(std::size_t bytes);

/// While one of these lives, the stand-in's calls take no time.
struct free_of_charge {
  free_of_charge();
  free_of_charge(const free_of_charge&) = delete;
  free_of_charge& operator=(const free_of_charge&) = delete;
  ~free_of_charge();
};

cudaStream_t make_native_stream();

/// Launches a kernel that keeps a stream busy for `length`. The first call loads it.
void launch_kernel(void* stream, std::chrono::nanoseconds length);

} // namespace contest
