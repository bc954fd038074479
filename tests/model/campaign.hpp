#pragma once

// What the model test and the fault sweep share: their options, their loop, and their last check.

#include "tests/doubles/sim/control.hpp"
#include "troupe/place.hpp"

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace troupe::model {

/// A run of cases, as the command line asks for it.
class campaign {
public:
  /// Ends the process, with the usage, for bad arguments or `--help`.
  campaign(int argc, char** argv, const char* summary, std::uint64_t default_count);

  /// Whether another round should begin. Prints a sample when one is due.
  bool next_round();

  /// Prints a sample of memory and threads if one is due. Call it between cases.
  void sample();

  /// The seed of this round.
  [[nodiscard]] std::uint64_t seed() const { return first_seed_ + (rounds_ - 1) * stride_; }
  [[nodiscard]] const std::vector<place>& devices() const { return devices_; }
  [[nodiscard]] std::uint64_t skipped_calls() const { return skipped_calls_; }

  /// The command line that repeats this round.
  [[nodiscard]] std::string repeat_command() const;

private:
  using clock = std::chrono::steady_clock;

  void set(const std::string& option, const std::string& value);

  std::string name_;
  std::vector<place> devices_;
  std::uint64_t first_seed_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t stride_ = 1;
  std::uint64_t skipped_calls_ = 0;
  std::uint64_t rounds_ = 0;
  std::chrono::seconds duration_{0};
  std::chrono::seconds sample_every_{0};
  clock::time_point start_ = clock::now();
  clock::time_point last_sample_ = start_;
};

/// Fails if the simulated devices were misused, or hold more than `excused` between them.
void expect_simulator_clean(const sim::holdings& excused = {});

} // namespace troupe::model
