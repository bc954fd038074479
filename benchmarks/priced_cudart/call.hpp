#pragma once

// What the parts of the priced stand-in share.

#include "benchmarks/counter.hpp"
#include "benchmarks/priced_cudart/prices.hpp"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <chrono>
#include <string_view>

#pragma GCC visibility push(hidden)
namespace priced {

using clock = std::chrono::steady_clock;

/// Of device memory. The host's all lies below it.
inline constexpr std::uintptr_t first_address = std::uintptr_t{1} << 52U;

inline std::atomic<bool> charging{true};
inline counter calls;
inline counter events_recorded;
inline counter device_syncs;

/// Counts one call, and spins as it ends until the call has lasted for its price. So the stand-in's
/// own work is a part of the price.
class call {
public:
  explicit call(double microseconds = 0) {
    calls.add();
    add(microseconds);
  }

  call(const call&) = delete;
  call& operator=(const call&) = delete;

  ~call() {
    while (charging.load(std::memory_order_relaxed) && clock::now() < end_) {
    }
  }

  void add(double microseconds) {
    end_ += std::chrono::duration_cast<clock::duration>(
        std::chrono::duration<double, std::micro>{microseconds});
  }

private:
  clock::time_point end_ = clock::now();
};

/// Counts a call that has no price.
template <class Result = cudaError_t>
Result unpriced(Result result = {}) {
  calls.add();
  return result;
}

template <class Pointer>
void* erased(Pointer function) {
  return reinterpret_cast<void*>(function);
}

/// The driver's function of that name, if it is one for memory. Otherwise null.
void* memory_function(std::string_view name);

/// Takes the first parameter of any kernel for its duration, in nanoseconds.
CUresult launch(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                CUstream stream, void** parameters, void**);

/// Spins until every kernel has finished.
void wait_for_device();

} // namespace priced
#pragma GCC visibility pop
