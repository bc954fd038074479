#pragma once

#include "tests/support/expect.hpp"
#include "tests/support/launch.hpp"
#include "tests/support/simulated.hpp"
#include "troupe/troupe.hpp"

#include <optional>
#include <vector>

namespace troupe::testing {

struct stand_in {
  const char* name;
  config (*install)(const sim::settings& machine);
  void (*make_handle)(task&);
  const char* create_handle; ///< The driver's or the library's functions.
  const char* create_event;
  bool has_graphs;
};

/// A card of 1 GiB, whose driver has no memory left for itself once `take_all` has been called.
class full_driver : public ::testing::TestWithParam<stand_in> {
protected:
  void TearDown() override {
    s = {};
    rt.reset();
    expect_simulator_clean();
  }

  void start(sim::footprints takes, memory_size release_threshold = 0) {
    config settings = GetParam().install(
        {.memory_bytes = card_bytes, .serial_host_functions = false, .takes = takes});
    settings.release_threshold = release_threshold;
    gpu = rt.emplace(std::move(settings)).device();
    s = gpu.make_stream();
  }

  /// Dropping what it returns leaves all that memory cached and idle.
  [[nodiscard]] std::vector<buffer> take_all() const {
    std::vector<buffer> taken;
    for (const std::size_t bytes : {16 * mib, 2 * mib})
      while (std::optional<buffer> more = s.try_allocate(bytes))
        taken.push_back(*std::move(more));
    EXPECT_EQ(sim::in_use(0).device_bytes, card_bytes);
    return taken;
  }

  void fill_cache() const { (void)take_all(); }

  static constexpr std::size_t card_bytes = 1024 * mib;

  std::optional<runtime> rt;
  device gpu;
  stream s;
};

inline std::string name_of(const ::testing::TestParamInfo<stand_in>& run) {
  return run.param.name;
}

} // namespace troupe::testing
