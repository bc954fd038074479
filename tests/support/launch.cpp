#include "tests/support/launch.hpp"

#include <cstring>

#ifdef TROUPE_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

// A CUDA call that fails leaves its error for the runtime, which then fails the task.

namespace troupe::testing {
namespace {

const supplied_kernels* supplied_for(const task& t) {
  if (t.place().kind == device_kind::hip)
    return &on_hip;
  return t.place().kind == device_kind::xpu ? &on_xpu : nullptr;
}

} // namespace

void launch_fill([[maybe_unused]] task& t, void* to, std::uint8_t value, std::size_t count) {
#ifdef TROUPE_WITH_CUDA
  if (t.place().kind == device_kind::cuda) {
    cudaMemsetAsync(to, value, count, static_cast<cudaStream_t>(t.native_stream()));
    return;
  }
#endif
  if (const supplied_kernels* kernels = supplied_for(t))
    return kernels->fill(t.native_stream(), to, value, count);
  std::memset(to, value, count);
}

void launch_copy([[maybe_unused]] task& t, void* to, const void* from, std::size_t count) {
#ifdef TROUPE_WITH_CUDA
  if (t.place().kind == device_kind::cuda) {
    cudaMemcpyAsync(to, from, count, cudaMemcpyDefault,
                    static_cast<cudaStream_t>(t.native_stream()));
    return;
  }
#endif
  if (const supplied_kernels* kernels = supplied_for(t))
    return kernels->copy(t.native_stream(), to, from, count);
  std::memcpy(to, from, count);
}

void launch_wait([[maybe_unused]] task& t, const gate& until) {
#ifdef TROUPE_WITH_CUDA
  if (t.place().kind == device_kind::cuda) {
    if (wait_on_gpu != nullptr)
      return wait_on_gpu(t.native_stream(), until);
    const auto wait = [](void* copy) {
      const std::unique_ptr<gate> owned{static_cast<gate*>(copy)};
      owned->wait();
    };
    cudaLaunchHostFunc(static_cast<cudaStream_t>(t.native_stream()), wait, new gate{until});
    return;
  }
#endif
  if (const supplied_kernels* kernels = supplied_for(t))
    return kernels->call(t.native_stream(), [until] { until.wait(); });
  until.wait();
}

} // namespace troupe::testing
