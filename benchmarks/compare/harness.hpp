#pragma once

// Each contender is a program that runs one case, named on its command line, and prints its
// figures.

#include "tools/replay/trace.hpp"

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace contest {

using clock = std::chrono::steady_clock;
using figures = std::map<std::string, double>;

struct settings {
  clock::duration length;            ///< Of each timed stretch, at least.
  std::vector<replay::trace> traces; ///< Those that the command line names.
};

using cases = std::map<std::string, std::function<figures(const settings&)>>;

/// For `PROGRAM CASE MILLISECONDS [TRACE...]`. A case that it does not have prints no figures.
int run(int count, char** words, const cases& known);

/// Thrown by a contender that is out of memory.
struct does_not_fit : std::runtime_error {
  does_not_fit() : std::runtime_error{"the device is out of memory"} {}
};

/// Churn keeps this many blocks live. A step frees the block in one slot, and allocates another.
inline constexpr std::size_t live_blocks = 64;

struct step {
  std::uint32_t slot;
  std::uint32_t bytes; ///< Log-uniform, from 256 B to 4 MiB.
};

/// Too many for a branch predictor to learn, and the same for every contender.
std::vector<step> churn_steps(std::uint64_t seed);

inline double nanoseconds(clock::duration time) {
  return std::chrono::duration<double, std::nano>{time}.count();
}

/// Calls `pass` once to warm up, and then for `length`. Gives the wall time of one call.
double ns_per_pass(clock::duration length, const std::function<void()>& pass);

/// Calls `timed` and then `untimed` for `length`. Gives the wall time of one call of the first.
double ns_per_part(clock::duration length, const std::function<void()>& timed,
                   const std::function<void()>& untimed);

/// Calls `work(0)` and `work(1)` on two threads, and waits for both.
void on_two_threads(const std::function<void(std::size_t)>& work);

double percentile(std::vector<clock::duration> samples, double share);

void check(cudaError_t result);
cudaStream_t make_native_stream();

} // namespace contest
