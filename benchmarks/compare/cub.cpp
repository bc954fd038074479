// CUB's caching allocator at its best for these loads: a bin for every power of two from 256 bytes
// up, and a cache with no limit.

#include "benchmarks/compare/cases/common.hpp"

#include <cub/util_allocator.cuh>

namespace contest {
namespace {

struct cub_allocator {
  using stream = cudaStream_t;
  using block = void*;

  explicit cub_allocator(std::size_t device_bytes = 0) { needs_a_device_of(device_bytes); }

  static stream make_stream() { return make_native_stream(); }

  // Naming the device would be slower: CUB would then set it on every free.
  block allocate(stream on, std::size_t bytes) {
    block made = nullptr;
    check(cache.DeviceAllocate(&made, bytes, on));
    return made;
  }

  void free(stream, block& doomed) {
    if (doomed != nullptr)
      check(cache.DeviceFree(std::exchange(doomed, nullptr)));
  }

  // It gives nothing back until the device is full, so what it holds is its peak.
  holdings held() { return {cache.cached_bytes[0].live + cache.cached_bytes[0].free}; }

  cub::CachingDeviceAllocator cache{/*bin_growth=*/2, /*min_bin=*/8, /*max_bin=*/31};
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = common_cases<cub_allocator>();
  all.insert({"pointer_pair", {pair<cub_allocator>}});
  return run(count, words, all);
}
