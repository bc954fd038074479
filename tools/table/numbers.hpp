#pragma once

#include <cstdint>
#include <string_view>

namespace tools {

/// A number, or what is wrong with its text.
struct parsed_number {
  std::uint64_t value = 0;
  const char* problem = nullptr; ///< Completes a sentence about the text: "is not a number".
};

/// Reads a whole number as programs and spreadsheets write one: "4096", "0x1000", "4,096", "4096.0"
/// or "4.096E+03". Refuses text that has two readings or has lost digits. The table's `separator`
/// tells whether a comma can be a decimal mark.
[[nodiscard]] parsed_number parse_whole_number(std::string_view text, char separator);

} // namespace tools
