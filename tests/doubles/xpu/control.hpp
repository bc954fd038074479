#pragma once

// How a test steers the stand-in for Kunlun's runtime, beyond what tests/doubles/sim/control.hpp
// offers. Codes that are planned there are given as magnitudes, and arrive negated.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace troupe::sim::xpu {

enum class generation {
  kl1, ///< With its stock driver and XRE 4: no events, pinned memory or peer copies.
  kl2, ///< With XRE 4: no asynchronous copy.
  kl3, ///< With XRE 5.
};

inline constexpr int out_of_memory = 705;
inline constexpr int kernel_exception = 714;
inline constexpr int timeout = 715;

/// Starts over with cards of this generation, and returns the path of the library that goes with
/// them. Call it after `sim::reset`. @pre No other thread is inside a simulated call.
std::string install(generation cards);

/// Makes every later call on one stream, and on the events that it recorded, fail with `code`.
/// The rest of its device goes on.
void fail_stream(void* stream, int code = kernel_exception);

/// The L3 that the program holds on a device, and whether `pointer` lies in any.
std::size_t l3_in_use(int device);
bool is_l3(const void* pointer);

// Kernels, for the current device. They throw `std::runtime_error` if the launch is refused.
void launch_fill(void* stream, void* to, std::uint8_t value, std::size_t bytes);
void launch_copy(void* stream, void* to, const void* from, std::size_t bytes);

/// A kernel that lasts as long as `body`, which runs on a thread of its own.
void launch_call(void* stream, std::function<void()> body);

} // namespace troupe::sim::xpu
