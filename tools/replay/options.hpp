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
  bool find_limit = false;
  std::optional<std::string> plot;
};

/// Gives every device this limit.
void set_limit(troupe::config& settings, troupe::memory_size limit);

/// Whether the report is to be JSON, which is known even if the other arguments are wrong.
[[nodiscard]] bool asks_for_json(std::span<char* const> arguments);

/// Reads `main`'s arguments and the environment. Prints the help and returns nothing for --help.
/// Throws `failure`.
[[nodiscard]] std::optional<options> parse_options(std::span<char* const> arguments);

} // namespace replay
