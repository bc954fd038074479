#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace tools {

enum class exit_code { success = 0, out_of_memory = 1, bad_input = 2, fault = 3 };

/// Why a run stops early.
class failure : public std::runtime_error {
public:
  /// `line` is the line of the input that is to blame, counted from 1, or 0 if none is.
  failure(exit_code code, std::size_t line, const std::string& reason)
      : std::runtime_error(line == 0 ? reason : "line " + std::to_string(line) + ": " + reason),
        code_(code), line_(line) {}

  [[nodiscard]] exit_code code() const noexcept { return code_; }
  [[nodiscard]] std::size_t line() const noexcept { return line_; }

private:
  exit_code code_;
  std::size_t line_;
};

/// Refuses the input.
[[noreturn]] inline void reject(std::size_t line, const std::string& reason) {
  throw failure{exit_code::bad_input, line, reason};
}

} // namespace tools
