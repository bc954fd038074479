#pragma once

#include "troupe/config.hpp"

#include <optional>
#include <span>
#include <string>

namespace replay {

struct options {
  std::string file;
  troupe::config settings; ///< The environment's, with the flags laid over them.
  bool verify = false;
};

/// Whether the report is to be JSON, which is known even if the other arguments are wrong.
[[nodiscard]] bool asks_for_json(std::span<char* const> arguments);

/// Reads `main`'s arguments and the environment. Prints the help and returns nothing for --help.
/// Throws `failure`.
[[nodiscard]] std::optional<options> parse_options(std::span<char* const> arguments);

} // namespace replay
