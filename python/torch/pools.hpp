#pragma once

#include "segment_source.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

namespace troupe_torch {

/// The pools of one GPU: those of graphs, and `MemPool`s. They stay with PyTorch's own allocator,
/// which can restore a pool's blocks at their old addresses as `torch.compile` needs. This class
/// gives them troupe's memory, says which allocations are theirs, and tells troupe of captures.
///
/// Thread-safe. It takes its lock only while a pool is open, when PyTorch's allocator takes one
/// too.
class pools {
public:
  using filter = std::function<bool(cudaStream_t)>;

  pools(CUDAAllocator& native, DeviceIndex index, troupe_device* device,
        std::shared_ptr<segment_source> source)
      : native_(native), index_(index), device_(device), source_(std::move(source)) {}

  // As the functions of `CUDAAllocator`. A pool with no source of its own gets troupe's.
  void retain(MempoolId_t id, std::shared_ptr<CUDAAllocator> own_source);
  void begin(MempoolId_t id, filter wants);
  void end(MempoolId_t id);
  void release(MempoolId_t id);

  /// The pools that may serve other requests in a shortage.
  void set_spare(MempoolId_t id, bool on);
  [[nodiscard]] std::set<MempoolId_t> spare();

  /// As `begin`, for all that this thread allocates. False if the pool is open already, or gone.
  [[nodiscard]] bool try_begin_for_this_thread(MempoolId_t id);

  /// Whether an open pool wants what this thread allocates on `stream`.
  [[nodiscard]] bool want(cudaStream_t stream) { return is_any_open_ && ask_filters(stream); }

  [[nodiscard]] bool is_capture_open();

private:
  struct capture {
    MempoolId_t id;
    cudaStream_t stream;
    std::thread::id thread;
    bool seen_to_begin = false;
  };

  bool ask_filters(cudaStream_t stream);
  void begin_locked(MempoolId_t id, filter wants);
  void retain_locked(MempoolId_t id, std::shared_ptr<CUDAAllocator> own_source);
  void forget_ended_captures(MempoolId_t ending = no_pool);

  CUDAAllocator& native_;
  DeviceIndex index_;
  troupe_device* device_;
  std::shared_ptr<segment_source> source_;

  std::atomic<bool> is_any_open_{false};
  std::mutex mutex_;
  std::map<MempoolId_t, int> references_;
  std::set<MempoolId_t> spare_;
  std::multimap<MempoolId_t, filter> open_;
  std::vector<capture> captures_; // Each has had its `troupe_before_capture`.
};

} // namespace troupe_torch
