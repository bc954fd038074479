// Installing the allocator, and a tensor's life.

#include "allocator.hpp"

#include "tenant.hpp"

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>

#include <cstdio>

namespace troupe_torch {

void allocator::install() {
  CUDAAllocator& present = *caching::get();
  if (&present == installed)
    return;
  TORCH_CHECK(present.name() == "native", "PyTorch's CUDA allocator is \"", present.name(),
              "\" already, and troupe can only replace the native one. Remove the backend from "
              "PYTORCH_ALLOC_CONF and PYTORCH_CUDA_ALLOC_CONF, and any call of "
              "change_current_allocator.");
  TORCH_CHECK(!present.initialized(),
              "PyTorch has started CUDA already. Call troupe.torch.install() right after importing "
              "torch, or run the script with python -m troupe.torch.");
  TORCH_CHECK(!c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING").value_or(false),
              "PYTORCH_NO_CUDA_MEMORY_CACHING is set, which would bypass troupe. Unset it. "
              "TROUPE_CACHING=off has troupe give idle memory back at once.");
  installed = new allocator{present};
  caching::allocator = installed;
  c10::SetAllocator(c10::DeviceType::CUDA, installed, /*priority=*/1); // For torch.accelerator.
}

void allocator::init(int devices) {
  native_.init(devices);
  if (devices > 0)
    std::call_once(tracking_pools_, [this] {
      native_.attachAllocatorTraceTracker(
          [this](const TraceEntry& each) { count_pool_tensor(each); });
    });
}

gpu& allocator::gpu_at(DeviceIndex index) {
  if (gpu* known = find_gpu(index))
    return *known;
  const std::lock_guard held{mutex_};
  std::atomic<gpu*>& slot = gpus_.at(static_cast<unsigned char>(index));
  if (slot == nullptr)
    slot = new gpu{native_, index};
  return *slot;
}

gpu* allocator::find_gpu(DeviceIndex index) const {
  TORCH_CHECK(index >= 0 && index < C10_COMPILE_TIME_MAX_GPUS, "there is no GPU ", int{index});
  return gpus_[static_cast<unsigned char>(index)];
}

std::vector<gpu*> allocator::open_gpus() const {
  std::vector<gpu*> open;
  for (gpu* each : gpus_)
    if (each != nullptr)
      open.push_back(each);
  return open;
}

gpu* allocator::find_tensor(const void* pointer, troupe_allocation& found) const {
  if (troupe_find_allocation(pointer, &found, sizeof found) == 0)
    return nullptr;
  gpu* on = find_gpu(static_cast<DeviceIndex>(found.device_index));
  return on != nullptr && on->device == found.device && !on->source->has_lent(found) ? on : nullptr;
}

c10::DataPtr allocator::allocate(std::size_t bytes) {
  if (!native_.isEnabled()) // torch.cuda.caching_allocator_enable(False), for memory checkers.
    return native_.allocate(bytes);
  const DeviceIndex index = c10::cuda::current_device();
  void* pointer = nullptr;
  if (bytes != 0) {
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(index);
    pointer = allocate_on(gpu_at(index), bytes, stream, is_external(stream));
  }
  return {pointer, pointer, &delete_tensor, {c10::DeviceType::CUDA, index}};
}

void* allocator::raw_alloc(std::size_t bytes) {
  return raw_alloc_with_stream(bytes, c10::cuda::getCurrentCUDAStream());
}

void* allocator::raw_alloc_with_stream(std::size_t bytes, cudaStream_t stream) {
  if (bytes == 0 || !native_.isEnabled())
    return native_.raw_alloc_with_stream(bytes, stream);
  // A bare handle does not say whose it is, so any but the current one counts as external.
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream();
  const bool external = stream != nullptr && (stream != current.stream() || is_external(current));
  return allocate_on(gpu_at(current.device_index()), bytes, stream, external);
}

void* allocator::allocate_on(gpu& on, std::size_t bytes, cudaStream_t stream, bool external) {
  const bool pooled = on.pools.want(stream);
  shortage why;
  for (bool retried = false;; retried = true) {
    if (void* pointer = pooled ? try_pool(on, bytes, stream, why)
                               : try_own_block(on, bytes, stream, external, why))
      return pointer;
    if (retried || exceeds_budget(on.index, on.device, bytes))
      break;
    const bool has_unpinned = shortage_hook != nullptr && shortage_hook();
    if (!free_unused_pools(on) && !has_unpinned)
      break;
    ++on.figures.retries;
  }
  if (void* pointer =
          !pooled && tenant::current == nullptr ? try_spare_pools(on, bytes, stream) : nullptr)
    return pointer;
  fail(on, bytes, stream, why);
}

void* allocator::try_own_block(gpu& on, std::size_t bytes, cudaStream_t stream, bool external,
                               shortage& why) {
  void* pointer = nullptr;
  const troupe_status status =
      allocate_block(on.index, on.device, bytes, stream, external, pointer);
  if (is_shortage(status)) {
    why = {troupe_last_error()};
    return nullptr;
  }
  TORCH_CHECK(status != TROUPE_NOT_SUPPORTED || !is_capturing(stream),
              "troupe: cannot allocate in a capture that PyTorch did not begin, since the graph "
              "would not keep the memory. Use torch.cuda.graph, or allocate before the capture.");
  check(status);
  report(TraceEntry::ALLOC, on, pointer, bytes, stream);
  return pointer;
}

void* allocator::try_pool(gpu& on, std::size_t bytes, cudaStream_t stream, shortage& why) {
  segment_source::refusal.clear();
  try {
    void* pointer = native_.raw_alloc_with_stream(bytes, stream);
    if (tenant::current != nullptr) { // A pool passes its blocks on without asking whose they were.
      on.source->served_a_tenant = true;
      C10_CUDA_CHECK(cudaMemsetAsync(pointer, 0, bytes, stream));
    }
    return pointer;
  } catch (const c10::OutOfMemoryError&) {
    if (segment_source::refusal.empty()) { // The pool has a source of its own.
      ++on.figures.shortages;
      throw;
    }
    why = {segment_source::refusal, true};
    return nullptr;
  }
}

/// Tries the `MemPool`s that have `use_on_oom`.
void* allocator::try_spare_pools(gpu& on, std::size_t bytes, cudaStream_t stream) {
  for (const MempoolId_t& id : on.pools.spare()) {
    if (!on.pools.try_begin_for_this_thread(id))
      continue;
    const auto close = c10::make_scope_exit([&] {
      on.pools.end(id);
      on.pools.release(id);
    });
    if (shortage ignored; void* pointer = try_pool(on, bytes, stream, ignored))
      return pointer;
  }
  return nullptr;
}

void allocator::raw_delete(void* pointer) {
  if (!free_own_block(pointer))
    native_.raw_delete(pointer);
}

// It runs in destructors, which must not throw.
void allocator::delete_tensor(void* pointer) noexcept {
  try {
    if (!installed->free_own_block(pointer))
      installed->native_deleter_(pointer);
  } catch (const std::exception& why) {
    std::fprintf(stderr, "troupe: a tensor could not be freed: %s\n", why.what());
  }
}

bool allocator::free_own_block(void* pointer) {
  troupe_allocation found{};
  gpu* on = find_tensor(pointer, found);
  if (on == nullptr)
    return false;
  // First, so that the history never has the next owner of this address before this free.
  report(TraceEntry::FREE_REQUESTED, *on, pointer, found.requested_bytes, found.stream);
  external_uses_.free(on->device, pointer);
  return true;
}

void allocator::recordStream(const c10::DataPtr& used, c10::cuda::CUDAStream stream) {
  if (used.get() == nullptr || used.get_deleter() != &delete_tensor)
    return; // Another library's memory, or another process's.

  troupe_allocation found{};
  const gpu* on = find_tensor(used.get(), found);
  if (on == nullptr) {
    // PyTorch's allocator heeds only pointers that have its deleter.
    c10::DataPtr as_native{used.get(), used.get(), native_deleter_, used.device()};
    const auto disown = c10::make_scope_exit([&] { as_native.release_context(); });
    return native_.recordStream(as_native, stream);
  }

  const gpu& user = gpu_at(stream.device_index());
  if (&user == on && stream.stream() == found.stream)
    return;
  const bool external = is_external(stream);
  if (&user != on)
    check(troupe_adopt_stream(user.device, external ? user.relay : stream.stream()));
  if (external)
    external_uses_.add(used.get(), stream, user.index, user.relay);
  else
    check(troupe_record_stream(on->device, used.get(), stream.stream()));
}

void* allocator::getBaseAllocation(void* pointer, std::size_t* bytes) {
  troupe_allocation found{};
  if (find_tensor(pointer, found) == nullptr)
    return native_.getBaseAllocation(pointer, bytes);
  if (bytes != nullptr)
    *bytes = found.bytes;
  return pointer;
}

} // namespace troupe_torch
