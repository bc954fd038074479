// troupe-schedule: spreads jobs over local and remote devices. See docs/cluster.md.

#include "examples/cluster/local_devices.hpp"
#include "examples/cluster/network.hpp"
#include "examples/cluster/node_link.hpp"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <map>

namespace cluster {
namespace {

constexpr std::size_t max_failures_shown = 10;

std::size_t shift_of(std::size_t index, std::size_t bytes) {
  return bytes == 0 ? 0 : (index + 1) % bytes;
}

/// No two jobs have the same input.
job make_job(std::size_t index, const schedule_options& chosen) {
  std::string input(chosen.job_bytes, 0);
  std::uint64_t state = index;
  for (char& each : input) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    each = static_cast<char>(state >> 56);
  }
  return {"rotate",
          std::to_string(shift_of(index, chosen.job_bytes)) + ' ' + std::to_string(chosen.wait_ms),
          std::move(input), chosen.job_bytes};
}

/// Empty if the result is right.
std::string fault_in(const job_result& result) {
  if (!result.output)
    return describe(result.output.error());
  const std::string& input = result.asked.input;
  const std::size_t shift = shift_of(result.index, input.size());
  return *result.output == input.substr(shift) + input.substr(0, shift) ? "" : "wrong output";
}

/// A node that cannot be reached gets a warning, and may join later.
void add_remote_devices(node_link& node, std::vector<named_device>& devices) try {
  for (const named_device& each : node.connect())
    if (std::ranges::count(devices, each.actor, &named_device::actor) == 0)
      devices.push_back(each);
} catch (const std::runtime_error& why) {
  std::cerr << "troupe-schedule: " << why.what() << '\n';
}

bool schedule(const schedule_options& chosen) {
  network net{chosen.network};
  const troupe::runtime rt = troupe::make_runtime(net.system(), chosen.settings);
  std::vector<named_device> devices;
  if (!chosen.devices.empty() || chosen.nodes.empty())
    devices = spawn_local_devices(net.system(), rt, chosen, troupe::memory_size::percent(100));
  std::vector<device_source> sources;
  for (const endpoint& node : chosen.nodes) {
    node_link link{net, node};
    add_remote_devices(link, devices);
    sources.emplace_back(std::move(link));
  }
  if (devices.empty())
    throw std::runtime_error{"there is no device to run on"};

  std::map<std::string, std::size_t> right_on;
  std::size_t failed = 0;
  std::size_t moved = 0;
  const auto on_result = [&](const job_result& result) {
    moved += result.losses > 0 ? 1 : 0;
    if (const std::string fault = fault_in(result); fault.empty()) {
      ++right_on[result.device];
      if (chosen.verbose)
        std::cout << "job " << result.index << " is right, from " << result.device << std::endl;
    } else if (++failed <= max_failures_shown || chosen.verbose) {
      std::cerr << "job " << result.index << " failed: " << fault << '\n';
    }
  };
  const auto on_loss = [](const std::string& device, const caf::error& reason) {
    std::cerr << "lost " << device << ": " << describe(reason) << '\n';
  };
  const auto on_arrival = [](const std::string& device) {
    std::cerr << "reached " << device << '\n';
  };
  const auto grace = sources.empty() ? std::chrono::milliseconds{0} : chosen.network.patience;

  const auto start = std::chrono::steady_clock::now();
  run_batch(net.system(), std::move(devices),
            {.jobs = chosen.jobs,
             .at_once = chosen.at_once,
             .make_job = [&](std::size_t index) { return make_job(index, chosen); },
             .on_result = on_result,
             .on_loss = on_loss,
             .on_arrival = on_arrival,
             .grace = grace},
            std::move(sources));
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

  for (const auto& [device, jobs] : right_on)
    std::cout << std::setw(8) << jobs << " on " << device << '\n';
  std::cout << chosen.jobs - failed << " right, " << failed << " failed, " << moved
            << " placed again, in " << std::fixed << std::setprecision(3) << took.count()
            << " s: " << std::setprecision(1) << static_cast<double>(chosen.jobs) / took.count()
            << " jobs/s\n";
  return failed == 0;
}

} // namespace
} // namespace cluster

int main(int argc, char** argv) try {
  const auto chosen = cluster::parse_schedule_options({argv, argv + argc});
  return !chosen || cluster::schedule(*chosen) ? 0 : 1;
} catch (const std::exception& why) {
  std::cerr << "troupe-schedule: " << why.what() << '\n';
  return 2;
}
