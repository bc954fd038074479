#pragma once

#include "devices/cuda/api.hpp"

namespace troupe::detail {

/// What troupe asks of a GPU once, when it opens it.
class cuda_device_facts {
public:
  /// Leaves the device current. Throws `no_such_device` if it cannot be used.
  cuda_device_facts(const cuda_api& api, int index);

  driver_traits traits;
  CUcontext context = nullptr; ///< The primary one, which the runtime library keeps.
  CUmemAllocationProp page{};
  int least_priority = 0;           ///< More urgent ones are below it.
  std::size_t max_window_bytes = 0; ///< Of a stream's window on the L2 cache.
  bool integrated = false;

private:
  [[nodiscard]] int attribute(CUdevice_attribute wanted) const;

  const cuda_api& api_;
  CUdevice device_ = 0;
};

} // namespace troupe::detail
