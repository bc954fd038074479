#pragma once

#include "c10_names.hpp"

#include <string>
#include <utility>
#include <vector>

namespace troupe_torch {

using annotation = std::vector<std::pair<std::string, std::string>>;

/// Passes every call on to PyTorch's own allocator. This is the one place that lists the whole
/// interface, which changes between releases. Check the functions that have a default too: leaving
/// one out still compiles.
class forwarding_allocator : public CUDAAllocator {
public:
  explicit forwarding_allocator(CUDAAllocator& native) : native_(native) {}

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define TROUPE_FORWARD(result, name, parameters, ...)                                              \
  result name parameters override {                                                                \
    return native_.name(__VA_ARGS__);                                                              \
  }

  // clang-format off
  TROUPE_FORWARD(c10::DataPtr, allocate, (std::size_t bytes), bytes)
  TROUPE_FORWARD(c10::DeleterFnPtr, raw_deleter, () const)
  TROUPE_FORWARD(void, copy_data, (void* to, const void* from, std::size_t bytes) const, to, from, bytes)
  TROUPE_FORWARD(void*, raw_alloc, (std::size_t bytes), bytes)
  TROUPE_FORWARD(void*, raw_alloc_with_stream, (std::size_t bytes, cudaStream_t on), bytes, on)
  TROUPE_FORWARD(void, raw_delete, (void* pointer), pointer)
  TROUPE_FORWARD(void, recordStream, (const c10::DataPtr& used, c10::cuda::CUDAStream on), used, on)
  TROUPE_FORWARD(void*, getBaseAllocation, (void* pointer, std::size_t* bytes), pointer, bytes)

  TROUPE_FORWARD(std::string, name, ())
  TROUPE_FORWARD(void, init, (int devices), devices)
  TROUPE_FORWARD(bool, initialized, ())
  TROUPE_FORWARD(void, enable, (bool on), on)
  TROUPE_FORWARD(bool, isEnabled, () const)
  TROUPE_FORWARD(void, emptyCache, (MempoolId_t id), id)
  TROUPE_FORWARD(double, getMemoryFraction, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(void, setMemoryFraction, (double share, DeviceIndex gpu), share, gpu)
  TROUPE_FORWARD(void, cacheInfo, (DeviceIndex gpu, std::size_t* largest), gpu, largest)

  TROUPE_FORWARD(caching::DeviceStats, getDeviceStats, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(void, resetAccumulatedStats, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(void, resetPeakStats, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(caching::SnapshotInfo, snapshot, (MempoolId_t id, bool traces), id, traces)
  TROUPE_FORWARD(std::vector<caching::StreamSegmentSize>, getExpandableSegmentSizes, (DeviceIndex gpu), gpu)

  TROUPE_FORWARD(void, createOrIncrefPool, (DeviceIndex gpu, MempoolId_t id, std::shared_ptr<CUDAAllocator> source), gpu, id, std::move(source))
  TROUPE_FORWARD(void, beginAllocateToPool, (DeviceIndex gpu, MempoolId_t id, std::function<bool(cudaStream_t)> filter), gpu, id, std::move(filter))
  TROUPE_FORWARD(void, endAllocateToPool, (DeviceIndex gpu, MempoolId_t id), gpu, id)
  TROUPE_FORWARD(void, releasePool, (DeviceIndex gpu, MempoolId_t id), gpu, id)
  TROUPE_FORWARD(int, getPoolUseCount, (DeviceIndex gpu, MempoolId_t id), gpu, id)
  TROUPE_FORWARD(void, setUseOnOOM, (DeviceIndex gpu, MempoolId_t id, bool on), gpu, id, on)
  TROUPE_FORWARD(void, setNoSplit, (DeviceIndex gpu, MempoolId_t id), gpu, id)
  TROUPE_FORWARD(bool, checkPoolLiveAllocations, (DeviceIndex gpu, MempoolId_t id, const std::unordered_set<void*>& live), gpu, id, live)
  TROUPE_FORWARD(std::shared_ptr<caching::AllocatorState>, getCheckpointState, (DeviceIndex gpu, MempoolId_t id), gpu, id)
  TROUPE_FORWARD(caching::CheckpointDelta, setCheckpointPoolState, (DeviceIndex gpu, std::shared_ptr<caching::AllocatorState> state), gpu, std::move(state))

  TROUPE_FORWARD(bool, isHistoryEnabled, ())
  TROUPE_FORWARD(void, recordHistory, (bool on, caching::CreateContextFn gather, std::size_t most, caching::RecordContext when, bool clear, const std::vector<std::string>& skipped), on, gather, most, when, clear, skipped)
  TROUPE_FORWARD(void, recordAnnotation, (const annotation& note), note)
  TROUPE_FORWARD(void, pushCompileContext, (std::string& text), text)
  TROUPE_FORWARD(void, popCompileContext, ())
  TROUPE_FORWARD(void, setUserMetadata, (const std::string& text), text)
  TROUPE_FORWARD(std::string, getUserMetadata, ())
  TROUPE_FORWARD(void, attachOutOfMemoryObserver, (caching::OutOfMemoryObserver observer), std::move(observer))
  TROUPE_FORWARD(void, attachAllocatorTraceTracker, (caching::AllocatorTraceTracker tracker), std::move(tracker))

  TROUPE_FORWARD(void, enablePeerAccess, (DeviceIndex gpu, DeviceIndex owner), gpu, owner)
  TROUPE_FORWARD(cudaError_t, memcpyAsync, (void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes, cudaStream_t on, bool direct), to, to_gpu, from, from_gpu, bytes, on, direct)
  TROUPE_FORWARD(caching::ShareableHandle, shareIpcHandle, (void* pointer), pointer)
  TROUPE_FORWARD(std::shared_ptr<void>, getIpcDevPtr, (std::string handle), std::move(handle))

#if TROUPE_TORCH_RELEASE >= 216
  TROUPE_FORWARD(void, attachOomRejectionObserver, (caching::OomRejectionObserver observer), std::move(observer))
  TROUPE_FORWARD(void, markCaptureBegin, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(void, markCaptureEnd, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(bool, isCaptureContext, (DeviceIndex gpu), gpu)
  TROUPE_FORWARD(bool, supportsUserMetadata, ())
  TROUPE_FORWARD(void, annotateMemory, (const void* pointer, const std::string& text), pointer, text)
  TROUPE_FORWARD(std::shared_ptr<c10::GatheredContext>, getContextForPointer, (const void* pointer), pointer)
  // restoreExpandableSegment and allocateWithAddress keep their defaults, which refuse by name.
#endif
  // clang-format on

#undef TROUPE_FORWARD
  // NOLINTEND(bugprone-macro-parentheses)

protected:
  CUDAAllocator& native_;
};

} // namespace troupe_torch
