#pragma once

#include "tests/doubles/sim/call.hpp"

#include <cuda.h>

#include <string_view>

namespace troupe::sim {

inline constexpr const char* device_name = "Simulated GPU";

/// Unlike the runtime's errors, the driver's leave the last-error slot alone.
CUresult driver_call(const char* function, const std::function<void(call&)>& body);

/// Only primary contexts can be current. `device_with` gives -1 for any other handle.
CUcontext context_of(int device);
int device_with(const call& current, CUcontext context);

struct entry_point {
  std::string_view name;
  unsigned version = 0; ///< The first with this signature.
  void* function = nullptr;
};

/// The stand-in for a function of the CUDA driver, such as "cuMemMap". Empty if there is none.
/// Of several versions, it is the last up to `newest`, or else the first.
entry_point cuda_driver_function(std::string_view name, unsigned newest = 0);

/// The runtime and the driver give attributes the same numbers.
int device_attribute(const call& current, int attribute, int device);

} // namespace troupe::sim
