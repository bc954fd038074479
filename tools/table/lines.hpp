#pragma once

#include "tools/table/limits.hpp"

#include <iconv.h>

#include <cstddef>
#include <istream>
#include <string>
#include <string_view>

namespace tools {

inline constexpr std::string_view byte_order_mark = "\ufeff";

/// Turns text with any line ends into lines of UTF-8. The text is UTF-8 too, unless it starts with
/// the byte order mark of UTF-16 or UTF-32.
class line_reader {
public:
  /// Borrows `input`, and reads the start of it to learn the encoding.
  line_reader(std::istream& input, const table_limits& most);

  line_reader(const line_reader&) = delete;
  line_reader& operator=(const line_reader&) = delete;
  ~line_reader() { iconv_close(decoder_); }

  /// The first bytes of the input, as they are. @pre `next` has not been called.
  [[nodiscard]] std::string_view start() const noexcept { return encoded_; }

  /// Replaces `line` with the next one, without its line end, or returns false at the end.
  /// Throws `failure` for bytes that are not text in that encoding, and past a limit.
  bool next(std::string& line);

  /// The number of the line that `next` gave last.
  [[nodiscard]] std::size_t number() const noexcept { return number_; }

  /// Whether the text so far has had a byte order mark.
  [[nodiscard]] bool has_byte_order_mark() const noexcept { return marked_; }

private:
  static constexpr int end_of_input = -1;
  static constexpr int undecodable = -2;

  bool read_chunk();
  void decode();
  int next_byte();

  std::istream& input_;
  table_limits most_;
  const char* encoding_ = nullptr;
  iconv_t decoder_{};
  std::string encoded_;      ///< Read, and not yet decoded.
  std::string decoded_;      ///< The latest chunk, as UTF-8.
  std::size_t position_ = 0; ///< In `decoded_`.
  bool invalid_ = false;     ///< Whether what follows `decoded_` cannot be decoded.
  std::size_t bytes_read_ = 0;
  std::size_t number_ = 0;
  bool marked_ = false;
  bool after_carriage_return_ = false;
};

} // namespace tools
