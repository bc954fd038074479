// What the allocator tells of itself: figures, snapshots, history and the profiler's events.

#include "allocator.hpp"

#include <c10/core/impl/GPUTrace.h>

#include <algorithm>
#include <bit>

namespace troupe_torch {

void allocator::report(TraceEntry::Action action, gpu& on, void* pointer, std::size_t bytes,
                       void* stream) {
  const bool is_new = action == TraceEntry::ALLOC;
  if (is_new)
    on.figures.allocated(bytes);
  else
    on.figures.freed(bytes);

  if (history_.is_on()) {
    if (is_new)
      record_segments(on);
    history_.record(action, on.index, pointer, bytes, stream);
  }
  if (c10::memoryProfilingEnabled()) {
    const auto size = static_cast<std::int64_t>(rounded(bytes));
    c10::reportMemoryUsageToProfiler(pointer, is_new ? size : -size, on.figures.allocated_bytes(),
                                     on.stats().reserved_bytes, {c10::DeviceType::CUDA, on.index});
  }
  if (const c10::impl::PyInterpreter* tracer = c10::impl::GPUTrace::get_trace()) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (is_new)
      (*tracer)->trace_gpu_memory_allocation(c10::DeviceType::CUDA, address);
    else
      (*tracer)->trace_gpu_memory_deallocation(c10::DeviceType::CUDA, address);
  }
}

// PyTorch's allocator calls this under its lock, also for the blocks that a checkpoint restores.
void allocator::count_pool_tensor(const TraceEntry& event) noexcept {
  gpu* on = gpus_[static_cast<unsigned char>(event.device_)];
  if (on != nullptr && event.action_ == TraceEntry::ALLOC)
    on->figures.allocated(event.size_);
  else if (on != nullptr && event.action_ == TraceEntry::FREE_REQUESTED)
    on->figures.freed(event.size_);
}

void allocator::record_segments(gpu& on, bool is_baseline) {
  const std::uint64_t calls = on.stats().driver_calls;
  if (on.segments_recorded_at.exchange(calls) != calls || is_baseline)
    history_.record_segments(on.index, on.segments(), is_baseline);
}

// A GPU that has not been used stays untouched, and has PyTorch's zeros.
caching::DeviceStats allocator::getDeviceStats(DeviceIndex index) {
  const caching::DeviceStats of_pools = native_.getDeviceStats(index);
  gpu* on = find_gpu(index);
  return on != nullptr ? on->figures.read(of_pools, on->source->lent_bytes()) : of_pools;
}

void allocator::resetAccumulatedStats(DeviceIndex index) {
  native_.resetAccumulatedStats(index);
  if (gpu* on = find_gpu(index))
    on->figures.reset_accumulated();
}

void allocator::resetPeakStats(DeviceIndex index) {
  native_.resetPeakStats(index);
  if (gpu* on = find_gpu(index))
    on->figures.reset_peaks();
}

caching::SnapshotInfo allocator::snapshot(MempoolId_t id, bool with_history) {
  caching::SnapshotInfo all = native_.snapshot(id, with_history);
  if (id != no_pool)
    return all;

  for (gpu* on : open_gpus()) {
    std::vector<SegmentInfo> own = on->segments();
    if (history_.is_on())
      history_.record_segments(on->index, own, /*is_baseline=*/false);
    for (SegmentInfo& segment : own) {
      std::size_t address = segment.address;
      for (caching::BlockInfo& block : segment.blocks) {
        if (block.allocated)
          block.context_when_allocated = history_.stack_of(std::bit_cast<void*>(address));
        address += block.size;
      }
      all.segments.push_back(std::move(segment));
    }
    if (const auto index = static_cast<unsigned char>(on->index);
        with_history && index < all.device_traces.size())
      history_.merge_into(on->index, all.device_traces[index]);
  }
  std::ranges::sort(all.segments, {}, [](const SegmentInfo& each) {
    return std::pair{each.device, each.address};
  });
  return all;
}

void allocator::recordHistory(bool on, caching::CreateContextFn gather, std::size_t most_entries,
                              caching::RecordContext when, bool clear,
                              const std::vector<std::string>& skipped) {
  native_.recordHistory(on, gather, most_entries, when, clear, skipped);
  if (on && !history_.is_on())
    for (gpu* each : open_gpus())
      record_segments(*each, /*is_baseline=*/true);
  history_.configure(on, gather, most_entries, when, clear, skipped);
}

void allocator::setUserMetadata(const std::string& text) {
  native_.setUserMetadata(text);
  history::user_metadata = text;
}

void allocator::pushCompileContext(std::string& text) {
  native_.pushCompileContext(text);
  history::compile_contexts.push_back(text);
}

void allocator::popCompileContext() {
  native_.popCompileContext();
  if (!history::compile_contexts.empty())
    history::compile_contexts.pop_back();
}

#if TROUPE_TORCH_RELEASE >= 216
void allocator::annotateMemory(const void* pointer, const std::string& text) {
  troupe_allocation found{};
  const gpu* on = find_tensor(pointer, found);
  if (on == nullptr)
    native_.annotateMemory(pointer, text);
  else if (history_.is_on())
    history_.record(TraceEntry::ANNOTATE, on->index, pointer, found.requested_bytes, found.stream,
                    &text);
}

history::stack allocator::getContextForPointer(const void* pointer) {
  history::stack own = history_.stack_of(pointer);
  return own ? own : native_.getContextForPointer(pointer);
}
#endif

} // namespace troupe_torch
