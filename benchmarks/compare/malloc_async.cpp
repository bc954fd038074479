// The driver's own pool, told to keep what it has. It needs a real GPU.

#include "benchmarks/compare/cases.hpp"

namespace contest {
namespace {

struct drivers_pool {
  using stream = cudaStream_t;
  using block = void*;

  drivers_pool() {
    cudaMemPool_t pool = nullptr;
    std::uint64_t all = ~std::uint64_t{0};
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
  }

  static stream make_stream() { return make_native_stream(); }

  static block allocate(stream on, std::size_t bytes) {
    block made = nullptr;
    check(cudaMallocAsync(&made, bytes, on));
    return made;
  }

  static void free(stream on, block& doomed) {
    if (doomed != nullptr)
      check(cudaFreeAsync(std::exchange(doomed, nullptr), on));
  }
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  return contest::run(count, words, contest::allocator_cases<contest::drivers_pool>());
}
