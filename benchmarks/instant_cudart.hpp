#pragma once

// What the CUDA runtime in which nothing takes time offers besides CUDA's own calls.

#include <cstddef>

/// Sets the size of its device, in bytes. Otherwise that is 80 GiB.
inline constexpr const char* instant_size_variable = "INSTANT_CUDART_BYTES";

struct instant_usage {
  std::size_t peak_bytes;
  std::size_t memory_calls; ///< Those that allocate, reserve, map or open memory, or undo that.
};

/// Weak, so that a program that may call it also loads with the real runtime.
extern "C" [[gnu::weak]] instant_usage instant_usage_so_far();
