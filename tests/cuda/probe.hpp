#pragma once

#include "tests/cuda/cuda_backend.hpp"

#include <atomic>

namespace troupe::testing {

/// A resource that stands in for a library's handle.
struct probe {
  static inline std::atomic<int> made{0};
  static inline std::atomic<int> destroyed{0};

  int number = 0;
  void* bound_to = nullptr;
};

} // namespace troupe::testing

template <>
struct troupe::resource_traits<troupe::testing::probe> {
  using probe = testing::probe;

  static probe create(task&) { return {++probe::made}; }
  static void bind(probe& made, void* native_stream) { made.bound_to = native_stream; }
  static void destroy(probe&) noexcept { ++probe::destroyed; }
};

namespace troupe::testing {

class with_probes : public cuda_backend {
protected:
  void SetUp() override {
    cuda_backend::SetUp();
    probe::made = probe::destroyed = 0;
  }

  static probe probe_of(const stream& s) {
    probe seen;
    s.run([&](task& t) { seen = t.resource<probe>(); });
    return seen;
  }
};

} // namespace troupe::testing
