#pragma once

#include "tools/output/failure.hpp"
#include "tools/replay/history.hpp"
#include "tools/replay/search.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace replay {

/// What a run found. The figures that it did not get as far as stay zero.
struct report {
  std::optional<tools::failure> error;

  // Of the whole log.
  std::size_t streams = 0;
  std::size_t peak_live_bytes = 0;
  std::size_t skipped_failures = 0;
  std::size_t leaked_blocks = 0;
  std::size_t leaked_bytes = 0;
  std::optional<finding> search;
  std::uint64_t last_pass_driver_calls = 0; ///< Of the search's trial of the limit that it found.

  // Of the part that was replayed.
  std::string device;
  std::size_t events = 0;
  std::size_t limit_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t driver_calls = 0;
  std::size_t passes = 0; ///< Those that were begun.
  double ns_per_op = 0;
  bool verified = false;
  bool in_step = false;
  history past;
};

/// One JSON object on one line. Bytes of the error that are not UTF-8 become U+FFFD.
[[nodiscard]] std::string to_json(const report& result);

/// A summary, for people, of a run that succeeded.
[[nodiscard]] std::string to_text(const report& result);

/// For people, why a run failed. @pre `result.error`
[[nodiscard]] std::string to_error_text(const report& result);

} // namespace replay
