#pragma once

#include "c10_names.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

namespace troupe_torch {

/// Whether it is a `torch.cuda.ExternalStream`, whose id is its handle. PyTorch's own streams last
/// as long as the process. The owner of an external one may destroy it at any time, and tells no
/// allocator, so troupe must never touch it.
inline bool is_external(c10::cuda::CUDAStream stream) {
  return stream.id() != 0 && stream.id() == reinterpret_cast<c10::StreamId>(stream.stream());
}

/// Which of troupe's tensors were recorded on external streams. As under PyTorch's allocator, such
/// a stream must last until the tensor is freed, and no longer. Thread-safe, and takes no lock
/// while there is no such tensor.
class external_uses {
public:
  /// `relay` is a stream of ours on the same GPU, which troupe may keep.
  void add(void* pointer, cudaStream_t external, DeviceIndex gpu, cudaStream_t relay);

  /// Frees a tensor of troupe's, once any relays have been made to follow its external streams.
  /// If one of those is capturing, that waits for a later call.
  void free(troupe_device* owner, void* pointer) {
    if (count_ == 0)
      check(troupe_free(owner, pointer));
    else
      free_after_uses(owner, pointer);
  }

  /// Frees those that were waiting for a capture which has ended.
  void retry_frees();

private:
  struct use {
    DeviceIndex gpu;
    cudaStream_t relay;
  };

  void free_after_uses(troupe_device* owner, void* pointer);
  bool try_free(troupe_device* owner, void* pointer);

  std::atomic<std::size_t> count_{0}; // Of `uses_`.
  std::mutex mutex_;
  std::map<void*, std::map<cudaStream_t, use>> uses_;
  std::vector<std::pair<troupe_device*, void*>> waiting_;
};

} // namespace troupe_torch
