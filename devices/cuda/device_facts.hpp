#pragma once

#include "devices/cuda/api.hpp"
#include "devices/gpu/gpu_facts.hpp"

namespace troupe::detail {

class cuda_device_facts : public gpu_facts<cuda_api> {
public:
  /// Leaves the device current. Throws `no_such_device` if it cannot be used.
  cuda_device_facts(const cuda_api& api, int index);

  CUcontext context = nullptr; ///< The primary one, which the runtime library keeps.
  CUmemAllocationProp page{};

  /// The same, and as far as the device allows, fit for RDMA and for export to another process.
  /// Transfer libraries expect that of any memory, since `cudaMalloc`'s is.
  CUmemAllocationProp shareable_page{};

  std::size_t max_window_bytes = 0; ///< Of a stream's window on the L2 cache.
  bool integrated = false;

private:
  [[nodiscard]] int attribute(CUdevice_attribute wanted) const;

  CUdevice device_ = 0;
};

} // namespace troupe::detail
