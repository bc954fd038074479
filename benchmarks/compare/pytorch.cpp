// PyTorch's caching allocator, from its own library. PYTORCH_CUDA_ALLOC_CONF chooses its mode.

#include "benchmarks/compare/cases/common.hpp"

#include <c10/cuda/CUDACachingAllocator.h>

namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace contest {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

struct pytorch {
  using stream = c10::cuda::CUDAStream;
  using block = void*;

  explicit pytorch(std::size_t device_bytes = 0) {
    needs_a_device_of(device_bytes);
    // The rest of PyTorch would answer this.
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    caching::init(1);
    caching::resetPeakStats(0);
  }

  ~pytorch() { caching::emptyCache(); }

  // Its own pool has only 32.
  static stream make_stream() { return c10::cuda::getStreamFromExternal(make_native_stream(), 0); }

  static block allocate(const stream& on, std::size_t bytes) try {
    return caching::raw_alloc_with_stream(bytes, on.stream());
  } catch (const c10::OutOfMemoryError&) {
    throw does_not_fit{};
  }

  static void free(const stream&, block& doomed) {
    if (doomed != nullptr)
      caching::raw_delete(std::exchange(doomed, nullptr));
  }

  // It records only a pointer that is owned with its own deleter.
  static void use_on(const stream&, const stream& other, block used) {
    c10::DataPtr owned{used, used, caching::get()->raw_deleter(), other.device()};
    caching::recordStream(owned, other);
    (void)owned.release_context();
  }

  static void finish() {}

  static holdings held() {
    return {static_cast<std::size_t>(caching::getDeviceStats(0).reserved_bytes[0].peak)};
  }
};

} // namespace
} // namespace contest

int main(int count, char** words) {
  using namespace contest;
  cases all = common_cases<pytorch>();
  all.insert(
      {{"cross_stream", {cross_stream<pytorch>, rounds::few}}, {"pointer_pair", {pair<pytorch>}}});
  return run(count, words, all);
}
