// RMM's pool. It grows from nothing, unless the device's size is set: then it takes all at once,
// which is how it fits the smallest.

#include "benchmarks/compare/cases/common.hpp"

#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include <cstdlib>

namespace contest {
namespace {

struct rmm_pool {
  using stream = cudaStream_t;

  struct block {
    void* address = nullptr;
    std::size_t bytes = 0;
  };

  explicit rmm_pool(std::size_t device_bytes = 0) : pool(&driver, device_bytes) {
    needs_a_device_of(device_bytes);
  }

  static stream make_stream() { return make_native_stream(); }

  block allocate(stream on, std::size_t bytes) try {
    return {pool.allocate(bytes, on), bytes};
  } catch (const rmm::bad_alloc&) {
    throw does_not_fit{};
  }

  void free(stream on, block& doomed) {
    if (doomed.address != nullptr)
      pool.deallocate(std::exchange(doomed.address, nullptr), doomed.bytes, on);
  }

  rmm::mr::cuda_memory_resource driver;
  rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource> pool;
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  setenv("RMM_DEBUG_LOG_FILE", "/dev/null", 1);
  return contest::run(count, words, contest::common_cases<contest::rmm_pool>());
}
