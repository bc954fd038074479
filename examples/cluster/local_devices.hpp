#pragma once

#include "examples/cluster/options.hpp"
#include "examples/cluster/rotate.hpp"
#include "examples/cluster/scheduler.hpp"

#include <vector>

namespace cluster {

/// An actor for each device that the options name, or for the runtime's default.
inline std::vector<named_device> spawn_local_devices(caf::actor_system& system,
                                                     const troupe::runtime& rt,
                                                     const common_options& chosen,
                                                     troupe::memory_size client_limit) {
  std::vector<troupe::device> opened;
  opened.reserve(chosen.devices.size());
  for (const std::string& name : chosen.devices)
    opened.push_back(rt.device(name));
  if (opened.empty())
    opened.push_back(rt.device());

  std::vector<named_device> devices;
  devices.reserve(opened.size());
  for (const troupe::device& each : opened)
    devices.push_back({to_string(each.place()),
                       troupe::spawn_device(system, each,
                                            {.tasks = {{"rotate", rotate}}, // Add yours here.
                                             .client_limit = client_limit,
                                             .streams = chosen.streams})});
  return devices;
}

} // namespace cluster
