// Thrust's algorithms on troupe's temporaries. It also shows that nvcc can read those headers.

#include "tests/gpu/kernels.hpp"
#include "troupe/cuda/memory_resource.hpp"
#include "troupe/cuda/thrust.hpp"

#include <thrust/reduce.h>
#include <thrust/scan.h>

namespace troupe::testing::kernels {

void running_totals(task& t, float* values, int count) {
  thrust::inclusive_scan(cuda::thrust_policy(t), values, values + count, values);
}

float total(const allocator& from, const float* values, int count) {
  cuda::thrust_allocator temporaries{from};
  return thrust::reduce(thrust::cuda::par(temporaries), values, values + count);
}

} // namespace troupe::testing::kernels
