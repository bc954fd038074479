#pragma once

#include "tests/doubles/sim/range_map.hpp"
#include "tests/doubles/sim/vector_clock.hpp"

#include <optional>
#include <string>
#include <vector>

namespace troupe::sim {

/// One operation, named for a report.
struct user {
  const char* function = "";
  tick finish;
};

/// "cudaMemsetAsync on stream 1".
std::string to_string(const user& who);

/// Finds accesses that nothing orders. It judges work when that is queued, by what the program has
/// waited for, so its verdict does not depend on the order in which the streams then run.
class hazards {
public:
  /// The work that the host has seen finish. All that is queued from now on comes after it.
  [[nodiscard]] const vector_clock& host() const { return host_; }
  void observe(const vector_clock& finished) { host_.join(finished); }
  void observe(tick finished) { host_.advance(finished); }

  /// Describes an earlier access that conflicts with `touch`, and that neither `after` nor the host
  /// covers: "cudaMemsetAsync on stream 1, which writes 256 bytes at 0x10000000000000".
  [[nodiscard]] std::optional<std::string> conflict(access touch, const vector_clock& after) const;

  void note(access touch, const user& who);
  void forget(range freed) { history_.erase(freed); }

private:
  struct history {
    user writer;               ///< At first a tick of zero, which every clock covers.
    std::vector<user> readers; ///< Since that write: the latest of each stream.
  };

  vector_clock host_;
  range_map<history> history_;
};

} // namespace troupe::sim
