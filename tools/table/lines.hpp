#pragma once

#include "tools/table/limits.hpp"

#include <cstddef>
#include <istream>
#include <string>
#include <string_view>
#include <vector>

namespace tools {

inline constexpr std::string_view byte_order_mark = "\ufeff";

/// Turns UTF-8 or UTF-16 with any line ends into lines of UTF-8. Other bytes pass through, so text
/// in an 8-bit code page does no harm outside the numbers.
class line_reader {
public:
  /// Borrows `input`, and reads the start of it to learn the encoding.
  line_reader(std::istream& input, const table_limits& most);

  /// Replaces `line` with the next one, without its line end, or returns false at the end.
  /// Throws `failure` for binary data and past a limit.
  bool next(std::string& line);

  /// The number of the line that `next` gave last.
  [[nodiscard]] std::size_t number() const noexcept { return number_; }

  /// Whether the text so far has declared its encoding, by a byte order mark or by being UTF-16.
  [[nodiscard]] bool is_unicode() const noexcept { return marked_ || encoding_ != encoding::bytes; }

private:
  enum class encoding { bytes, utf16_little_endian, utf16_big_endian };
  static constexpr int end_of_input = -1;

  bool refill();
  int next_byte();
  int next_unit();
  int next_character();
  void append(std::string& line, int character) const;

  std::istream& input_;
  table_limits most_;
  encoding encoding_ = encoding::bytes;
  std::vector<char> chunk_;
  std::size_t position_ = 0;
  std::size_t bytes_read_ = 0;
  std::size_t number_ = 0;
  bool marked_ = false;
  bool after_carriage_return_ = false;
};

} // namespace tools
