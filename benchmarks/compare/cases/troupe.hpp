#pragma once

// troupe as an allocator of buffers, and the cases that no other allocator can play.

#include "benchmarks/compare/allocator.hpp"
#include "troupe/troupe.hpp"

namespace contest {

struct by_buffer {
  using stream = troupe::stream;
  using block = troupe::buffer;

  explicit by_buffer(const troupe::config& chosen) : runtime(chosen) {}

  explicit by_buffer(std::size_t device_bytes = 0)
      : by_buffer(device_bytes != 0 ? troupe::config{.limit = device_bytes} : troupe::config{}) {}

  [[nodiscard]] stream make_stream() const { return gpu.make_stream(); }

  static block allocate(const stream& on, std::size_t bytes) try {
    return on.allocate(bytes);
  } catch (const troupe::error& why) {
    if (why.code() == troupe::errc::out_of_memory)
      throw does_not_fit{};
    throw;
  }

  static void free(const stream&, block& doomed) { doomed = {}; }

  [[nodiscard]] holdings held() const {
    const troupe::device_stats now = gpu.stats();
    return {now.peak_reserved_bytes, now.driver_calls};
  }

  troupe::runtime runtime;
  troupe::device gpu = runtime.device("cuda:0");
};

/// Allocates from whichever `troupe::allocator` it is given.
struct by_pointer {
  using stream = troupe::allocator;
  using block = void*;

  static block allocate(const stream& on, std::size_t bytes) { return on.allocate(bytes); }
  static void free(const stream& on, block& doomed) { on.deallocate(std::exchange(doomed, {})); }
};

/// Tasks, `run` and `record`.
cases command_cases();

/// Reservations, waiters and holes.
cases pressure_cases();

} // namespace contest
