#pragma once

// Work that a task can launch on any back end, real or simulated.

#include "tests/support/gate.hpp"
#include "troupe/troupe.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace troupe::testing {

using bytes = std::vector<std::uint8_t>;

void launch_fill(task& t, void* to, std::uint8_t value, std::size_t count);
void launch_copy(task& t, void* to, const void* from, std::size_t count);

/// Work that lasts until the gate opens. On the CPU this call itself blocks.
void launch_wait(task& t, const gate& until);

/// How `launch_wait` keeps a GPU's stream busy. If null, with a host function that blocks; but a
/// real driver may run those one at a time. Set it before the first runtime starts.
inline void (*wait_on_gpu)(void* native_stream, const gate& until) = nullptr;

/// A program supplies these for an XPU, whose runtime has no calls that could serve as kernels,
/// and for HIP, whose header clashes with CUDA's.
struct supplied_kernels {
  void (*fill)(void* stream, void* to, std::uint8_t value, std::size_t count);
  void (*copy)(void* stream, void* to, const void* from, std::size_t count);
  void (*call)(void* stream, std::function<void()> body);
};

inline supplied_kernels on_hip{};
inline supplied_kernels on_xpu{};

/// Keeps a stream from finishing what is submitted after this, until it is released or destroyed.
class hold {
public:
  explicit hold(const stream& held) {
    held.submit([until = gate_](task& t) { launch_wait(t, until); });
  }

  hold(const hold&) = delete;
  hold& operator=(const hold&) = delete;
  ~hold() { release(); }

  void release() const { gate_.open(); }

private:
  gate gate_;
};

inline buffer filled(const stream& on, std::size_t count, std::uint8_t value) {
  buffer made = on.allocate(count);
  on.fill(made, value);
  return made;
}

inline bytes contents(const stream& on, const buffer& source) {
  return on.download<std::uint8_t>(source).get();
}

} // namespace troupe::testing
