#pragma once

/// @file
/// Opt-in: needs CCCL, which CUDA 13 keeps in include/cccl. Older versions hide their resources
/// behind the macro below, so define it yourself if <cuda/memory_resource> is included first.

#ifndef LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#endif

#include "troupe/detail/stream_memory.hpp"

#include <cuda/memory_resource>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <utility>

namespace troupe::cuda {

/// A CUDA stream's allocator as a device-accessible CCCL memory resource, which RMM takes too.
///
/// Thread-safe. Copies are equal, and free each other's memory. Any alignment that is a power of
/// two is served, and zero bytes are null. A shortage throws a `std::bad_alloc` with troupe's
/// message. On the allocator's stream no call waits for queued work. On any other they are safe,
/// but block. Its memory stays valid after a shutdown, until it is freed.
class memory_resource {
public:
  /// Throws `not_supported` unless the allocator is a CUDA stream's.
  explicit memory_resource(allocator from) : memory_(std::move(from), device_kind::cuda) {}

  /// For another stream, this is `allocate_sync`.
  [[nodiscard]] void* allocate(::cuda::stream_ref on, std::size_t bytes,
                               std::size_t alignment = usual_alignment) const {
    return is_own(on) ? memory_.allocate(bytes, alignment) : allocate_sync(bytes, alignment);
  }

  /// For another stream, this first waits until that is idle. If it is capturing, the memory
  /// passes to the graph, and is freed when that and its executables have been destroyed.
  void deallocate(::cuda::stream_ref on, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/ = usual_alignment) const noexcept {
    if (pointer == nullptr || is_own(on))
      memory_.deallocate(pointer);
    else
      deallocate_behind(on.get(), pointer);
  }

  /// Memory that any stream may use at once. Blocks if the allocator's stream is still using it.
  /// Another stream's task cannot wait for that, and sees a shortage. Throws `not_supported` in a
  /// capture.
  [[nodiscard]] void* allocate_sync(std::size_t bytes,
                                    std::size_t alignment = usual_alignment) const {
    return memory_.allocate_idle(bytes, alignment);
  }

  /// @pre Every stream but the allocator's has finished with the memory.
  void deallocate_sync(void* pointer, std::size_t /*bytes*/,
                       std::size_t /*alignment*/ = usual_alignment) const noexcept {
    memory_.deallocate(pointer);
  }

  // The same four, as CCCL spelt them up to 3.0.

  [[nodiscard]] void* allocate_async(std::size_t bytes, std::size_t alignment,
                                     ::cuda::stream_ref on) const {
    return allocate(on, bytes, alignment);
  }

  void deallocate_async(void* pointer, std::size_t bytes, std::size_t alignment,
                        ::cuda::stream_ref on) const noexcept {
    deallocate(on, pointer, bytes, alignment);
  }

  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment = usual_alignment) const {
    return allocate_sync(bytes, alignment);
  }

  void deallocate(void* pointer, std::size_t bytes,
                  std::size_t alignment = usual_alignment) const noexcept {
    deallocate_sync(pointer, bytes, alignment);
  }

  friend bool operator==(const memory_resource&, const memory_resource&) = default;
  friend constexpr void get_property(const memory_resource&,
                                     ::cuda::mr::device_accessible) noexcept {}

private:
  static constexpr std::size_t usual_alignment = 256;

  [[nodiscard]] bool is_own(::cuda::stream_ref on) const noexcept {
#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (on.get() == nullptr)
      return memory_.native_stream() == cudaStreamLegacy;
#endif
    return memory_.native_stream() == on.get();
  }

  void deallocate_behind(cudaStream_t other, void* pointer) const noexcept {
    auto state = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    if (!succeeded(cudaStreamGetCaptureInfo(other, &state, nullptr, &graph)))
      state = cudaStreamCaptureStatusInvalidated;
    if (state == cudaStreamCaptureStatusNone && succeeded(cudaStreamSynchronize(other)))
      return memory_.deallocate(pointer);

    constexpr auto finish = troupe::detail::stream_memory::deallocate_deferred;
    void* const ticket = memory_.defer(pointer);
    if (state != cudaStreamCaptureStatusActive) // No graph will come of it.
      return finish(ticket);
    // If CUDA refuses either call, nothing will say when the graph has gone, so the memory stays.
    cudaUserObject_t owner = nullptr;
    if (succeeded(cudaUserObjectCreate(&owner, ticket, finish, 1, cudaUserObjectNoDestructorSync)))
      succeeded(cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove));
  }

  /// Leaves no error behind for the caller's next check.
  static bool succeeded(cudaError_t result) noexcept {
    if (result != cudaSuccess)
      cudaGetLastError();
    return result == cudaSuccess;
  }

  troupe::detail::stream_memory memory_;
};

} // namespace troupe::cuda
