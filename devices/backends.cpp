#include "devices/backends.hpp"

#include "devices/cpu/cpu.hpp"
#include "devices/cuda/cuda.hpp"
#include "devices/hip/hip.hpp"
#include "devices/xpu/xpu.hpp"

#include <array>

namespace troupe::detail {

#ifndef TROUPE_WITH_CUDA
std::unique_ptr<backend> load_cuda(const config&) {
  throw error{errc::no_such_device, "troupe was built without the CUDA Toolkit"};
}
#endif

#ifndef TROUPE_WITH_HIP
std::unique_ptr<backend> load_hip(const config&) {
  throw error{errc::no_such_device, "troupe was built without HIP's headers"};
}
#endif

std::span<const backend_entry> backends() noexcept {
  static constexpr std::array table{
      backend_entry{device_kind::cpu, "cpu", load_cpu},
      backend_entry{device_kind::cuda, "cuda", load_cuda},
      backend_entry{device_kind::hip, "hip", load_hip},
      backend_entry{device_kind::xpu, "xpu", load_xpu},
  };
  return table;
}

} // namespace troupe::detail
