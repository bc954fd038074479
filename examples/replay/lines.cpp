#include "examples/replay/lines.hpp"

#include "examples/replay/failure.hpp"

#include <spdlog/fmt/fmt.h>

#include <string_view>

namespace replay {

line_reader::line_reader(std::istream& input, const limits& most) : input_(input), most_(most) {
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
  int unit = next_unit();
  if (unit == '\n' && after_carriage_return_)
    unit = next_unit();
  if (unit == end_of_input)
    return false;
  if (++number_ > most_.lines)
    reject(number_, fmt::format("a log may have at most {} lines", most_.lines));

  for (; unit != end_of_input && unit != '\n' && unit != '\r'; unit = next_unit()) {
    if (unit == 0)
      reject(number_, "found a NUL character; a log is CSV text in UTF-8 or UTF-16, so unpack or "
                      "export this file first");
    append(line, unit);
    if (line.size() > most_.row_bytes)
      reject(number_, fmt::format("a line may have at most {} bytes", most_.row_bytes));
  }
  after_carriage_return_ = unit == '\r';

  // On any line, because logs that were joined with `cat` keep one mark each.
  if (constexpr std::string_view byte_order_mark = "\ufeff"; line.starts_with(byte_order_mark))
    line.erase(0, byte_order_mark.size());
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
    reject(number_, fmt::format("a log may have at most {} bytes", most_.file_bytes));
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

void line_reader::append(std::string& line, int unit) const {
  const auto put = [&line](int byte) { line += static_cast<char>(byte); };
  if (encoding_ == encoding::bytes || unit < 0x80) {
    put(unit);
  } else if (unit < 0x800) {
    put(0xc0 | unit >> 6);
    put(0x80 | (unit & 0x3f));
  } else if (unit >= 0xd800 && unit < 0xe000) {
    line += "\ufffd"; // Half of an emoji or the like, which no name or number contains.
  } else {
    put(0xe0 | unit >> 12);
    put(0x80 | (unit >> 6 & 0x3f));
    put(0x80 | (unit & 0x3f));
  }
}

} // namespace replay
