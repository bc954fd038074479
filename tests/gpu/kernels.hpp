#pragma once

// Device code for the tests. nvcc builds one library from it, and the stand-in has another.
// A launch that is refused leaves its error for `cudaGetLastError`.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>

namespace troupe {
class allocator;
class task;
} // namespace troupe

namespace troupe::testing::kernels {

/// Whether this is the stand-in's library.
bool simulated();

/// Loads `add_scaled`, `spin` and `crash` on the current device. A first launch would load its
/// kernel too, but may wait for all the device's work to do so.
cudaError_t preload();

/// `y += a * x`. The driver refuses a `count` of zero.
void add_scaled(cudaStream_t on, float a, const float* x, float* y, std::size_t count);

/// So that a call which waits for the whole device fails its test rather than hangs it.
inline constexpr std::chrono::seconds spin_limit{5};

/// Runs until `*until` is not zero, or else sets `*gave_up` after `spin_limit`. Both are pinned.
void spin(cudaStream_t on, unsigned* until, unsigned* gave_up);

/// Writes to a null pointer, which loses the device for the rest of the process.
void crash(cudaStream_t on);

/// `out = in / sum(in)`, by Eigen, which needs its semaphore and a temporary. Not simulated.
void normalise(task& t, const float* in, float* out, int count);

/// By Thrust: the first on the task's stream, the second on the default one. Not simulated.
void running_totals(task& t, float* values, int count);
float total(const allocator& from, const float* values, int count);

} // namespace troupe::testing::kernels
