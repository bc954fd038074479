// The priced stand-in's memory, which is only addresses.

#include "benchmarks/priced_cudart/call.hpp"
#include "benchmarks/priced_cudart/control.hpp"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace priced {
namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20U;
constexpr std::size_t usual_device_bytes = std::size_t{80} << 30U;

/// The size of some memory, which stays until it is both released and unmapped.
using hold = std::shared_ptr<const std::size_t>;
using holds = std::map<std::uintptr_t, hold>;

struct ledger {
  /// Never destroyed, since allocators free their memory at exit.
  static ledger& get() {
    static auto* only = new ledger;
    return *only;
  }

  /// Addresses that nobody else has. They serve as handles too.
  std::uintptr_t fresh(std::size_t bytes) {
    return std::exchange(next_address, next_address + (bytes / page_bytes + 1) * page_bytes);
  }

  /// Zero if it does not fit.
  std::uintptr_t take(std::size_t bytes) {
    if (bytes > size - usage.used_bytes)
      return 0;
    ++usage.handles;
    usage.peak_bytes = std::max(usage.peak_bytes, usage.used_bytes += bytes);
    const auto give_back = [this](const std::size_t* gone) {
      usage.used_bytes -= *gone;
      delete gone;
    };
    return taken.emplace(fresh(bytes), hold{new std::size_t{bytes}, give_back}).first->first;
  }

  std::mutex lock;
  std::size_t size = usual_device_bytes;
  std::uintptr_t next_address = first_address;
  priced_usage usage{};
  holds taken;
  holds mapped;
};

/// Holds the ledger while it works, but not while it spins.
struct memory_call : call {
  explicit memory_call(double microseconds = 0) : call(microseconds) { ++book.usage.memory_calls; }

  /// Whether `handle` was taken.
  bool give_back(std::uintptr_t handle, const price::by_size& prices) {
    const auto gone = book.taken.extract(handle);
    if (gone)
      add(price::of(prices, *gone.mapped()));
    return !gone.empty();
  }

  /// Charges for each mapping in a range. Returns whether the range is made of whole ones.
  bool add_mappings(std::uintptr_t begin, std::size_t bytes, const price::by_size& prices) {
    std::uintptr_t next = begin;
    for (auto each = book.mapped.find(begin);
         each != book.mapped.end() && each->first == next && next < begin + bytes; ++each) {
      add(price::of(prices, *each->second));
      next += *each->second;
    }
    return next == begin + bytes;
  }

  ledger& book = ledger::get();
  std::lock_guard<std::mutex> held{book.lock};
};

CUresult valid_if(bool condition) {
  return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult create(CUmemGenericAllocationHandle* made, size_t bytes, const CUmemAllocationProp*,
                unsigned long long) {
  const memory_call now{price::of(price::create, bytes)};
  if (bytes == 0 || bytes % page_bytes != 0)
    return CUDA_ERROR_INVALID_VALUE;
  *made = now.book.take(bytes);
  return *made != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult release(CUmemGenericAllocationHandle handle) {
  return valid_if(memory_call{}.give_back(handle, price::release));
}

CUresult map(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long) {
  const memory_call now{price::of(price::map, bytes)};
  const auto found = now.book.taken.find(handle);
  if (found == now.book.taken.end() || offset != 0 || bytes != *found->second)
    return CUDA_ERROR_INVALID_VALUE;
  ++now.book.usage.mappings;
  return valid_if(now.book.mapped.emplace(address, found->second).second);
}

CUresult set_access(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  return valid_if(memory_call{}.add_mappings(address, bytes, price::set_access));
}

CUresult unmap(CUdeviceptr address, size_t bytes) {
  memory_call now;
  if (!now.add_mappings(address, bytes, price::unmap))
    return CUDA_ERROR_INVALID_VALUE;
  holds& mapped = now.book.mapped;
  mapped.erase(mapped.lower_bound(address), mapped.lower_bound(address + bytes));
  return CUDA_SUCCESS;
}

CUresult reserve(CUdeviceptr* begin, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  *begin = memory_call{}.book.fresh(bytes);
  return CUDA_SUCCESS;
}

CUresult unreserve(CUdeviceptr, size_t) {
  const memory_call now;
  return CUDA_SUCCESS;
}

CUresult get_granularity(size_t* bytes, const CUmemAllocationProp*,
                         CUmemAllocationGranularity_flags) {
  *bytes = page_bytes;
  return unpriced(CUDA_SUCCESS);
}

} // namespace

void* memory_function(std::string_view name) {
  const std::map<std::string_view, void*> functions{
      {"cuMemAddressFree", erased<PFN_cuMemAddressFree_v10020>(unreserve)},
      {"cuMemAddressReserve", erased<PFN_cuMemAddressReserve_v10020>(reserve)},
      {"cuMemCreate", erased<PFN_cuMemCreate_v10020>(create)},
      {"cuMemGetAllocationGranularity",
       erased<PFN_cuMemGetAllocationGranularity_v10020>(get_granularity)},
      {"cuMemMap", erased<PFN_cuMemMap_v10020>(map)},
      {"cuMemRelease", erased<PFN_cuMemRelease_v10020>(release)},
      {"cuMemSetAccess", erased<PFN_cuMemSetAccess_v10020>(set_access)},
      {"cuMemUnmap", erased<PFN_cuMemUnmap_v10020>(unmap)},
  };
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : nullptr;
}

} // namespace priced

using namespace priced;

priced_usage priced_usage_so_far() {
  const std::lock_guard held{ledger::get().lock};
  priced_usage usage = ledger::get().usage;
  usage.calls = calls.total();
  usage.events = events_recorded.total();
  usage.device_syncs = device_syncs.total();
  return usage;
}

void priced_resize(std::size_t bytes) {
  ledger& book = ledger::get();
  const std::lock_guard held{book.lock};
  book.size = std::max(bytes != 0 ? bytes : usual_device_bytes, book.usage.used_bytes);
  book.usage.peak_bytes = book.usage.used_bytes;
}

void priced_charge(bool on) {
  charging = on;
}

// The toolkit's headers name parameters in another style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  const std::lock_guard held{ledger::get().lock};
  *total_bytes = ledger::get().size;
  *free_bytes = *total_bytes - ledger::get().usage.used_bytes;
  return unpriced();
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  const memory_call now{price::of(price::allocate, bytes)};
  *pointer = std::bit_cast<void*>(now.book.take(bytes));
  if (*pointer == nullptr)
    return cudaErrorMemoryAllocation;
  ++now.book.usage.mappings;
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  wait_for_device();
  const bool known = memory_call{}.give_back(std::bit_cast<std::uintptr_t>(pointer), price::free);
  return known || pointer == nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

// Unlike device memory, this has to exist: the host writes to it.
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  const call now{price::of(price::allocate_pinned, bytes)};
  return posix_memalign(pointer, 256, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* pointer) {
  wait_for_device();
  const call now{price::of(price::free_pinned, malloc_usable_size(pointer))};
  std::free(pointer);
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
