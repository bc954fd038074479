#pragma once

namespace troupe::sim {

/// "cudaErrorMemoryAllocation", or the runtime's words for a code that it does not know.
const char* runtime_error_name(int code);

/// "CUDA_ERROR_OUT_OF_MEMORY", or null.
const char* driver_error_name(int code);

} // namespace troupe::sim
