#pragma once

#include "external_streams.hpp"
#include "forwarding_allocator.hpp"
#include "gpu.hpp"
#include "history.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

namespace troupe_torch {

/// PyTorch's CUDA allocator, over troupe. A tensor is a block of troupe's, unless a pool wants it.
///
/// There is one, which is never destroyed. Any thread may call it. Allocating and freeing take no
/// lock while no pool is open, no history is recorded and no tensor is recorded on an external
/// stream.
class allocator final : public forwarding_allocator {
public:
  /// Puts the one allocator in place of PyTorch's. Throws, with nothing changed, if it is too late.
  static void install();

  /// @pre It is installed.
  static allocator& instance() noexcept { return *installed; }

  /// If set, this thread calls it once a tensor has found no room. True means try again.
  static inline thread_local bool (*shortage_hook)() = nullptr;

  /// Opens the GPU if this is its first use.
  gpu& gpu_at(DeviceIndex index);

  std::string name() override { return "troupe"; }
  void init(int devices) override;

  // Tensors: allocator.cpp.
  c10::DataPtr allocate(std::size_t bytes) override;
  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return &delete_tensor; }
  void* raw_alloc(std::size_t bytes) override;
  void* raw_alloc_with_stream(std::size_t bytes, cudaStream_t stream) override;
  void raw_delete(void* pointer) override;
  void recordStream(const c10::DataPtr& used, c10::cuda::CUDAStream stream) override;
  void* getBaseAllocation(void* pointer, std::size_t* bytes) override;

  // Pools, peers and other processes: allocator_sharing.cpp.
  void createOrIncrefPool(DeviceIndex index, MempoolId_t id,
                          std::shared_ptr<CUDAAllocator> source) override;
  void beginAllocateToPool(DeviceIndex index, MempoolId_t id, pools::filter wants) override;
  void endAllocateToPool(DeviceIndex index, MempoolId_t id) override;
  void setUseOnOOM(DeviceIndex index, MempoolId_t id, bool on) override;
  void releasePool(DeviceIndex index, MempoolId_t id) override;
  caching::CheckpointDelta
  setCheckpointPoolState(DeviceIndex index,
                         std::shared_ptr<caching::AllocatorState> state) override;
  void enablePeerAccess(DeviceIndex index, DeviceIndex owner) override;
  cudaError_t memcpyAsync(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                          cudaStream_t stream, bool direct) override;
  caching::ShareableHandle shareIpcHandle(void* pointer) override;

  // The limit, the cache and shortages: allocator_limits.cpp.
  void emptyCache(MempoolId_t id) override;
  double getMemoryFraction(DeviceIndex index) override;
  void setMemoryFraction(double share, DeviceIndex index) override;
  void cacheInfo(DeviceIndex index, std::size_t* largest) override;
  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override;

  // Figures, snapshots and history: allocator_reports.cpp.
  caching::DeviceStats getDeviceStats(DeviceIndex index) override;
  void resetAccumulatedStats(DeviceIndex index) override;
  void resetPeakStats(DeviceIndex index) override;
  caching::SnapshotInfo snapshot(MempoolId_t id, bool with_history) override;
  void recordHistory(bool on, caching::CreateContextFn gather, std::size_t most_entries,
                     caching::RecordContext when, bool clear,
                     const std::vector<std::string>& skipped) override;
  void setUserMetadata(const std::string& text) override;
  void pushCompileContext(std::string& text) override;
  void popCompileContext() override;
#if TROUPE_TORCH_RELEASE >= 216
  void annotateMemory(const void* pointer, const std::string& text) override;
  history::stack getContextForPointer(const void* pointer) override;
#endif

private:
  using forwarding_allocator::forwarding_allocator;

  static void delete_tensor(void* pointer) noexcept;

  /// Null if the GPU has not been used.
  [[nodiscard]] gpu* find_gpu(DeviceIndex index) const;
  [[nodiscard]] std::vector<gpu*> open_gpus() const;

  /// The GPU of a tensor that is a block of troupe's. Null for any other pointer.
  gpu* find_tensor(const void* pointer, troupe_allocation& found) const;

  /// Each gives null for a shortage, and then says why.
  struct shortage {
    std::string text;
    bool observed = false; ///< PyTorch's allocator has told the observers and the history.
  };
  void* try_own_block(gpu& on, std::size_t bytes, cudaStream_t stream, bool external,
                      shortage& why);
  void* try_pool(gpu& on, std::size_t bytes, cudaStream_t stream, shortage& why);
  void* try_spare_pools(gpu& on, std::size_t bytes, cudaStream_t stream);

  void* allocate_on(gpu& on, std::size_t bytes, cudaStream_t stream, bool external);
  bool free_own_block(void* pointer); ///< False if it is not one.
  bool free_unused_pools(gpu& on);
  [[noreturn]] void fail(gpu& on, std::size_t bytes, cudaStream_t stream, const shortage& why);

  /// Counts a tensor of troupe's, and tells the history, the profiler and PyTorch's sanitizer.
  void report(TraceEntry::Action action, gpu& on, void* pointer, std::size_t bytes, void* stream);
  void count_pool_tensor(const TraceEntry& event) noexcept;
  void record_segments(gpu& on, bool is_baseline = false);

  static inline allocator* installed = nullptr;

  std::array<std::atomic<gpu*>, C10_COMPILE_TIME_MAX_GPUS> gpus_{};
  c10::DeleterFnPtr native_deleter_ = native_.raw_deleter();
  history history_;
  external_uses external_uses_;
  std::once_flag tracking_pools_;
  std::mutex mutex_; // For opening a GPU, and for the observers.
  std::vector<caching::OutOfMemoryObserver> observers_;
};

} // namespace troupe_torch
