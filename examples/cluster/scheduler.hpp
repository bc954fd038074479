#pragma once

#include "examples/cluster/attempt.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace cluster {

struct named_device {
  std::string name;
  troupe::device_actor actor;
};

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
};

/// Blocks until each job has had its result.
void run_batch(caf::actor_system& system, std::vector<named_device> devices, batch work);

} // namespace cluster
