#pragma once

#include "troupe/caf.hpp"

#include <cstdint>
#include <memory>
#include <string>

namespace cluster {

/// A named task with two buffers: its input, and its output. It may be run more than once.
struct job {
  std::string task;
  std::string argument;
  std::string input;
  std::uint64_t output_bytes = 0;

  [[nodiscard]] std::uint64_t bytes() const noexcept { return input.size() + output_bytes; }
};

/// An actor that tries one job on one device when it is asked with `caf::ok_atom`. It answers once:
/// with the output, with the device's error, or with the reason that it was told to exit. It owns
/// the job's buffers, so they are freed however it ends.
caf::actor spawn_attempt(caf::actor_system& system, troupe::device_actor device,
                         std::shared_ptr<const job> work);

} // namespace cluster
