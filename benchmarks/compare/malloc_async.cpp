// The driver's own pool, told to keep what it has. It needs a real GPU.

#include "benchmarks/compare/cases/common.hpp"

namespace contest {
namespace {

struct drivers_pool {
  using stream = cudaStream_t;
  using block = void*;

  explicit drivers_pool(std::size_t device_bytes = 0) {
    needs_a_device_of(device_bytes);
    std::uint64_t all = ~std::uint64_t{0};
    std::uint64_t none = 0;
    open_device();
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &none));
  }

  ~drivers_pool() {
    cudaDeviceSynchronize();
    cudaMemPoolTrimTo(pool, 0);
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

  /// The free is ordered on the block's own stream, so that has to wait for the other.
  void use_on(stream own, stream other, block) {
    if (used == nullptr)
      check(cudaEventCreateWithFlags(&used, cudaEventDisableTiming));
    check(cudaEventRecord(used, other));
    check(cudaStreamWaitEvent(own, used, 0));
  }

  static void finish() { check(cudaDeviceSynchronize()); }

  [[nodiscard]] holdings held() const {
    std::uint64_t peak = 0;
    check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak));
    return {peak};
  }

  cudaMemPool_t pool = nullptr;
  cudaEvent_t used = nullptr;
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = common_cases<drivers_pool>();
  all.insert({{"cross_stream", {cross_stream<drivers_pool>, rounds::few}},
              {"pointer_pair", {pair<drivers_pool>}}});
  return run(count, words, all);
}
