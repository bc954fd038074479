#pragma once

/// @file
/// Opt-in: needs Thrust, which CUDA 13 keeps in include/cccl. Its algorithms need nvcc.

#include "troupe/cuda/stream.hpp"
#include "troupe/detail/stream_memory.hpp"

#include <thrust/system/cuda/execution_policy.h>

#include <cstddef>
#include <utility>

namespace troupe::cuda {

/// A CUDA stream's allocator for Thrust's temporaries: `thrust::cuda::par(alloc)`. Copyable and
/// thread-safe. A shortage throws a `std::bad_alloc` with troupe's message.
///
/// Thrust does not say which stream is at work, and some algorithms free while their kernels run.
/// So this allocates as `memory_resource::allocate_sync` does, and like `cudaFree` waits for the
/// current device before it frees. `thrust_policy` waits for neither.
class thrust_allocator {
public:
  using value_type = char;

  /// Throws `not_supported` unless the allocator is a CUDA stream's.
  explicit thrust_allocator(allocator from) : memory_(std::move(from), device_kind::cuda) {}

  [[nodiscard]] char* allocate(std::size_t bytes) const {
    return static_cast<char*>(on_own_stream_ ? memory_.allocate(bytes, 1)
                                             : memory_.allocate_idle(bytes, 1));
  }

  void deallocate(char* pointer, std::size_t /*bytes*/) const noexcept {
    if (on_own_stream_ || pointer == nullptr || cudaDeviceSynchronize() == cudaSuccess)
      memory_.deallocate(pointer);
    else
      troupe::detail::stream_memory::deallocate_deferred(memory_.defer(pointer));
  }

  friend bool operator==(const thrust_allocator&, const thrust_allocator&) = default;

private:
  friend auto thrust_policy(allocator from);

  troupe::detail::stream_memory memory_;
  bool on_own_stream_ = false;
};

/// Runs Thrust's algorithms on the allocator's stream and with its memory, waiting only where a
/// result goes to the host. Do not give it another stream. Throws as `thrust_allocator` does.
inline auto thrust_policy(allocator from) {
  thrust_allocator temporaries{std::move(from)};
  temporaries.on_own_stream_ = true;
  auto* const native = static_cast<cudaStream_t>(temporaries.memory_.native_stream());
  return thrust::cuda::par_nosync(std::move(temporaries)).on(native);
}

/// The same for a task's work. It is valid until the task returns.
inline auto thrust_policy(task& t) {
  stream(t); // So that a launch which CUDA refuses fails the task.
  return thrust_policy(t.allocator());
}

} // namespace troupe::cuda
