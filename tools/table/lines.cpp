#include "tools/table/lines.hpp"

#include "tools/output/failure.hpp"

#include <spdlog/fmt/fmt.h>

#include <string_view>

namespace tools {

line_reader::line_reader(std::istream& input, const table_limits& most)
    : input_(input), most_(most) {
  if (!refill() || chunk_.size() < 2)
    return;
  // UTF-16 without a byte order mark shows in the zero half of its first character.
  const std::string_view start{chunk_.data(), 2};
  if (start == "\xff\xfe" || start[1] == '\0')
    encoding_ = encoding::utf16_little_endian;
  else if (start == "\xfe\xff" || start[0] == '\0')
    encoding_ = encoding::utf16_big_endian;
}

bool line_reader::next(std::string& line) {
  line.clear();
  int character = next_character();
  if (character == '\n' && after_carriage_return_)
    character = next_character();
  if (character == end_of_input)
    return false;
  if (++number_ > most_.lines)
    reject(number_, fmt::format("a file may have at most {} lines", most_.lines));

  for (; character != end_of_input && character != '\n' && character != '\r';
       character = next_character()) {
    if (character == 0)
      reject(number_,
             "found a NUL character; the input is CSV text in UTF-8 or UTF-16, so unpack or "
             "export this file first");
    append(line, character);
    if (line.size() > most_.row_bytes)
      reject(number_, fmt::format("a line may have at most {} bytes", most_.row_bytes));
  }
  after_carriage_return_ = character == '\r';

  // On any line, because files that were joined with `cat` keep one mark each.
  if (line.starts_with(byte_order_mark)) {
    line.erase(0, byte_order_mark.size());
    marked_ = true;
  }
  return true;
}

bool line_reader::refill() {
  constexpr std::streamsize chunk_bytes = 65'536;
  chunk_.resize(chunk_bytes);
  input_.read(chunk_.data(), chunk_bytes);
  if (input_.bad())
    reject(number_, "the input cannot be read");
  chunk_.resize(static_cast<std::size_t>(input_.gcount()));
  position_ = 0;

  bytes_read_ += chunk_.size();
  if (bytes_read_ > most_.file_bytes)
    reject(number_, fmt::format("a file may have at most {} bytes", most_.file_bytes));
  return !chunk_.empty();
}

int line_reader::next_byte() {
  if (position_ == chunk_.size() && !refill())
    return end_of_input;
  return static_cast<unsigned char>(chunk_[position_++]);
}

int line_reader::next_unit() {
  const int first = next_byte();
  if (encoding_ == encoding::bytes || first == end_of_input)
    return first;
  const int second = next_byte();
  if (second == end_of_input)
    reject(number_, "the UTF-16 text ends in the middle of a character");
  return encoding_ == encoding::utf16_big_endian ? first << 8 | second : second << 8 | first;
}

int line_reader::next_character() {
  const int first = next_unit();
  if (first < 0xd800 || first >= 0xe000)
    return first;
  const int second = next_unit();
  if (first >= 0xdc00 || second < 0xdc00 || second >= 0xe000)
    reject(number_, "the UTF-16 text has half of a character");
  return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

void line_reader::append(std::string& line, int character) const {
  const auto put = [&line](int byte) { line += static_cast<char>(byte); };
  if (encoding_ == encoding::bytes || character < 0x80) {
    put(character);
    return;
  }
  int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  put(0xff80 >> following | character >> 6 * following);
  while (following-- > 0)
    put(0x80 | (character >> 6 * following & 0x3f));
}

} // namespace tools
