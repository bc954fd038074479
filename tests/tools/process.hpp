#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace programs {

using environment = std::map<std::string, std::string>;

/// How a program ended.
struct outcome {
  int exit_code = 0; ///< 128 plus the signal, if one killed it.
  std::string out;
  std::string err;

  /// Members of the JSON object that is all of `out`. Each throws if there is none of its type.
  [[nodiscard]] bool flag(const std::string& key) const;
  [[nodiscard]] std::uint64_t count(const std::string& key) const;
  [[nodiscard]] double number(const std::string& key) const;
  [[nodiscard]] std::string text(const std::string& key) const;

  friend std::ostream& operator<<(std::ostream& to, const outcome& ended) {
    return to << "exit code " << ended.exit_code << "\n" << ended.out << ended.err;
  }
};

/// Runs `command` to its end with `input` as its standard input. It gets this process's environment
/// with `variables` in place of troupe's own, of which only TROUPE_SHORTCUT and the seed pass on.
outcome run(std::vector<std::string> command, environment variables = {},
            std::string_view input = {});

inline constexpr bool has_standins = !std::string_view{STANDINS_DIRECTORY}.empty();
inline constexpr bool has_cublas = HAS_CUBLAS;

/// `variables`, and those that put the simulated GPU in the place of CUDA.
environment with_standins(environment variables = {});

} // namespace programs
