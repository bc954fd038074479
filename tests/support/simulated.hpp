#pragma once

#include "tests/doubles/sim/control.hpp"

#include <gmock/gmock.h>

#include <iostream>

namespace troupe::testing {

inline void reset_simulator(const sim::settings& machine = {}) {
  sim::reset(machine);
  std::cout << "TROUPE_SIM_SEED=" << sim::seed() << std::endl;
}

/// Fails a call that a task makes for a resource or a graph, each time that troupe tries it.
inline void fail_every_attempt(std::string_view function, int code) {
  for (const int after : {0, 1, 2})
    sim::fail_call(function, code, after);
}

/// After a shutdown: nothing was misused, and nothing is still held.
inline void expect_simulator_clean() {
  EXPECT_THAT(sim::take_violations(), ::testing::IsEmpty());
  for (const int index : {0, 1}) {
    const sim::usage left = sim::in_use(index);
    EXPECT_EQ(left.device_bytes, 0U);
    EXPECT_EQ(left.pinned_bytes, 0U);
    EXPECT_EQ(left.streams, 0U);
    EXPECT_EQ(left.events, 0U);
    EXPECT_EQ(left.graphs, 0U);
    EXPECT_EQ(left, sim::usage{.touched = left.touched}) << "address ranges or library handles";
  }
}

} // namespace troupe::testing
