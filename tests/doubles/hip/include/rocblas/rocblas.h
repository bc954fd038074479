#pragma once

// A test double: only what the tests need of rocBLAS.

#include <hip/hip_runtime_api.h>

extern "C" {

using rocblas_handle = struct rocblas_state*;

enum rocblas_status {
  rocblas_status_success = 0,
  rocblas_status_invalid_handle = 1,
  rocblas_status_not_implemented = 2,
  rocblas_status_memory_error = 5,
  rocblas_status_internal_error = 6,
  rocblas_status_perf_degraded = 7,
  rocblas_status_invalid_value = 11,
};

enum rocblas_math_mode { rocblas_default_math, rocblas_xf32_xdl_math_op };

rocblas_status rocblas_create_handle(rocblas_handle*);
rocblas_status rocblas_destroy_handle(rocblas_handle);
rocblas_status rocblas_set_stream(rocblas_handle, hipStream_t);
rocblas_status rocblas_get_stream(rocblas_handle, hipStream_t*);
rocblas_status rocblas_set_math_mode(rocblas_handle, rocblas_math_mode);
rocblas_status rocblas_get_math_mode(rocblas_handle, rocblas_math_mode*);
rocblas_status rocblas_set_workspace(rocblas_handle, void*, size_t);
const char* rocblas_status_to_string(rocblas_status);
}
