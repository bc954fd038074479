// CUB's caching allocator at its best for these loads: a bin for every power of two from 256 bytes
// up, and a cache with no limit.

#include "benchmarks/compare/cases.hpp"

#include <cub/util_allocator.cuh>

namespace contest {
namespace {

struct cub_allocator {
  using stream = cudaStream_t;
  using block = void*;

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

  cub::CachingDeviceAllocator cache{/*bin_growth=*/2, /*min_bin=*/8, /*max_bin=*/31};
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = allocator_cases<cub_allocator>();
  all.insert(single("pointer_pair_ns", pair_ns<cub_allocator>));
  return run(count, words, all);
}
