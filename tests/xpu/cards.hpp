#pragma once

#include "tests/doubles/xpu/control.hpp"
#include "tests/support/launch.hpp"
#include "tests/support/simulated.hpp"

#include <string>

namespace troupe::testing {

using sim::xpu::generation;

/// Starts the simulator over with XPUs, and returns the library to open.
inline std::string install_xpus(generation cards, sim::settings machine = {}) {
  machine.serial_host_functions = false; // Each hold stands for a kernel.
  reset_simulator(machine);
  on_xpu = {sim::xpu::launch_fill, sim::xpu::launch_copy, sim::xpu::launch_call};
  return sim::xpu::install(cards);
}

} // namespace troupe::testing
