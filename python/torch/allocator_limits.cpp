// The limit, the cache, and what happens when memory is short.

#include "allocator.hpp"

#include "tenant.hpp"

#include <algorithm>
#include <bit>

namespace troupe_torch {

void allocator::emptyCache(MempoolId_t id) {
  external_uses_.retry_frees();
  std::vector<std::pair<gpu*, std::size_t>> lent_before;
  for (gpu* each : open_gpus()) {
    lent_before.emplace_back(each, each->source->lent_bytes());
    (void)getDeviceStats(each->index); // Notes the peaks before they fall.
  }
  native_.emptyCache(id);

  for (const auto& [each, lent_bytes] : lent_before) {
    const troupe_stats now = each->stats();
    if (now.reserved_bytes == now.live_bytes || each->pools.is_capture_open() ||
        (id != no_pool && each->source->lent_bytes() >= lent_bytes))
      continue;
    // PyTorch's own waits here, in cudaFree, and programs that record no stream lean on that.
    const c10::cuda::CUDAGuard here{each->index};
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    check(troupe_trim(each->device, nullptr));
    if (history_.is_on())
      record_segments(*each);
  }
}

double allocator::getMemoryFraction(DeviceIndex index) {
  const gpu& on = gpu_at(index);
  return static_cast<double>(on.stats().limit_bytes) /
         static_cast<double>(getMemoryInfo(index).second);
}

void allocator::setMemoryFraction(double share, DeviceIndex index) {
  TORCH_CHECK(share >= 0 && share <= 1, "a memory fraction is from 0 to 1, not ", share);
  const gpu& on = gpu_at(index);
  const auto bytes = share * static_cast<double>(getMemoryInfo(index).second);
  check(troupe_set_limit(on.device, std::min(static_cast<std::size_t>(bytes), on.highest_limit)));
}

// cuDNN's benchmark sizes its workspace by this, and tries a smaller one after a shortage.
void allocator::cacheInfo(DeviceIndex index, std::size_t* largest) {
  const gpu& on = gpu_at(index);
  const troupe_stats now = on.stats();
  *largest = std::min(now.limit_bytes - std::min(now.limit_bytes, now.live_bytes),
                      getMemoryInfo(index).first + now.cached_bytes);
  if (tenant::current == nullptr)
    return;
  troupe_budget_stats own{};
  check(troupe_get_budget_stats(tenant::current->budget_on(index, on.device), &own, sizeof own));
  *largest = std::min(*largest, own.limit_bytes - own.used_bytes);
}

void allocator::attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) {
  native_.attachOutOfMemoryObserver(observer);
  const std::lock_guard held{mutex_};
  observers_.push_back(std::move(observer));
}

/// Has PyTorch give back the segments of pools that nothing refers to. Returns whether any came.
bool allocator::free_unused_pools(gpu& on) {
  const auto pools_bytes = [&] {
    return native_.getDeviceStats(on.index).reserved_bytes[0].current;
  };
  const std::int64_t before = pools_bytes();
  const auto is_capturing = [](gpu* each) { return each->pools.is_capture_open(); };
  if (before == 0 || std::ranges::any_of(open_gpus(), is_capturing))
    return false;
  native_.emptyCache(no_pool);
  return pools_bytes() < before;
}

void allocator::fail(gpu& on, std::size_t bytes, cudaStream_t stream, const shortage& why) {
  ++on.figures.shortages;
  if (!why.observed) {
    const auto [free_bytes, total_bytes] = getMemoryInfo(on.index);
    const troupe_stats now = on.stats();
    if (history_.is_on()) // In place of an address, this entry has the driver's free bytes.
      history_.record(TraceEntry::OOM, on.index, std::bit_cast<void*>(free_bytes), bytes, stream);
    c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(bytes), on.figures.allocated_bytes(),
                                     now.reserved_bytes, {c10::DeviceType::CUDA, on.index});
    std::unique_lock held{mutex_};
    const std::vector<caching::OutOfMemoryObserver> observers = observers_;
    held.unlock(); // An observer may take a snapshot, or Python's lock.
    for (const caching::OutOfMemoryObserver& each : observers)
      each(on.index, bytes, std::min(now.limit_bytes, total_bytes), free_bytes);
  }

  // Retry loops look for these first words.
  TORCH_CHECK_WITH(OutOfMemoryError, false, "CUDA out of memory. Tried to allocate ",
                   c10::CachingAllocator::format_size(bytes), ". troupe: ", why.text);
}

} // namespace troupe_torch
