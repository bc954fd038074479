#pragma once

// What the priced stand-in offers besides CUDA's own calls. The functions are weak, so that a
// program that may call them also loads with the real runtime. They are null there.

#include <cstddef>
#include <cstdint>

struct priced_usage {
  std::size_t used_bytes;
  std::size_t peak_bytes;
  std::uint64_t calls;        ///< Of every kind.
  std::uint64_t memory_calls; ///< Those that allocate, reserve, map or open memory, or undo that.
  std::uint64_t handles;      ///< Calls of `cuMemCreate` and `cudaMalloc` that succeeded.
  std::uint64_t mappings;     ///< The same for `cuMemMap` and `cudaMalloc`.
  std::uint64_t events;       ///< Calls of `cudaEventRecord`.
  std::uint64_t device_syncs; ///< Calls that wait for every stream.
};

extern "C" {

[[gnu::weak]] priced_usage priced_usage_so_far();

/// Sets the size of the device, and starts its peak again. Zero gives the usual 80 GiB.
[[gnu::weak]] void priced_resize(std::size_t bytes);

/// Whether calls take their time, as they do at first. They are counted either way.
[[gnu::weak]] void priced_charge(bool on);

/// Makes copies to and from the host take turns on a link of this speed, one each way. At first
/// they take no time.
[[gnu::weak]] void priced_link(double bytes_per_second);
}
