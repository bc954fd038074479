#pragma once

#include "examples/cluster/attempt.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

namespace cluster {

struct named_device {
  std::string name;
  troupe::device_actor actor;
};

/// Blocks until it has devices to add to a batch, or is asked to stop. It is called again and again
/// on a thread of its own, and must not throw.
using device_source = std::function<std::vector<named_device>(const std::stop_token&)>;

struct job_result {
  std::size_t index;
  const job& asked; ///< Empty if every device was lost before it was made.
  caf::expected<std::string> output;
  std::string device; ///< Empty if none could be found for it.
  unsigned losses;    ///< How many devices were lost under it.
};

/// The functions run in the scheduler's actor, one at a time, and must not throw.
struct batch {
  /// One that has been under this many lost devices may be to blame, and fails.
  static constexpr unsigned max_losses = 4;

  std::size_t jobs = 0;
  std::size_t at_once = 1024;
  std::function<job(std::size_t index)> make_job;

  /// Exactly once for each job.
  std::function<void(const job_result&)> on_result;
  std::function<void(const std::string& device, const caf::error& reason)> on_loss;

  /// For each device that a source has added.
  std::function<void(const std::string& device)> on_arrival = [](const std::string&) {};

  /// For this long after a loss, a job that no other device can run waits for a source to add one.
  std::chrono::milliseconds grace{0};
};

/// Blocks until each job has had its result.
void run_batch(caf::actor_system& system, std::vector<named_device> devices, batch work,
               std::vector<device_source> sources = {});

} // namespace cluster
