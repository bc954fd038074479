#pragma once

#include <string_view>

namespace troupe::sim {

/// The stand-in for a function of the CUDA driver, such as "cuMemMap", or null if there is none.
void* cuda_driver_function(std::string_view name);

} // namespace troupe::sim
