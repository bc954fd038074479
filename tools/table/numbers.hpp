#pragma once

#include <cstdint>
#include <string_view>

namespace tools {

/// A number, or what is wrong with its text.
struct parsed_number {
  std::uint64_t value = 0;
  const char* problem = nullptr; ///< Completes a sentence about the text: "is not a number".
  bool ambiguous = false;        ///< The problem is that it could be either of two numbers.
};

/// Reads a whole number as programs and spreadsheets write one: "4096", "0x1000", "4096.0",
/// "1,048,576" or "4.096E+03". Refuses text that has lost digits, or has two readings, as "4,096"
/// and "4.096" do.
[[nodiscard]] parsed_number parse_whole_number(std::string_view text);

} // namespace tools
