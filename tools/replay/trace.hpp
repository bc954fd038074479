#pragma once

#include "tools/replay/limits.hpp"
#include "tools/replay/progress.hpp"

#include <cstddef>
#include <cstdint>
#include <istream>
#include <string>
#include <vector>

namespace replay {

enum class action : std::uint8_t {
  allocate,
  free,           ///< On the stream of the allocation.
  free_elsewhere, ///< On another stream.
  nothing,        ///< Allocates or frees a null pointer of no bytes.
};

/// One row of a log, with its pointer and stream turned into small indices.
struct event {
  std::size_t bytes = 0;
  std::uint32_t line = 0;
  std::uint32_t slot = 0; ///< Stands for the block while it is live, and is reused afterwards.
  std::uint16_t stream = 0;
  action what = action::nothing;

  friend bool operator==(const event&, const event&) = default;
};

/// A log that is known to be consistent: every free matches a live allocation.
struct trace {
  std::vector<event> events;
  std::vector<event> leaks; ///< The allocations that no row frees, in the log's order.
  std::size_t slots = 0;
  std::size_t streams = 0;
  std::size_t skipped_failures = 0;
  std::size_t peak_live_bytes = 0; ///< Of the sizes as requested, not rounded.
};

/// Reads a log in RMM's format. Throws `failure`, naming the line.
[[nodiscard]] trace read_trace(std::istream& input, progress& meter, const limits& most = {});

/// Reads the log at `path`, or standard input for "-".
[[nodiscard]] trace load_trace(const std::string& path, progress& meter);

} // namespace replay
