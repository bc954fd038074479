#include "tools/table/lines.hpp"

#include "tools/output/failure.hpp"
#include "tools/table/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <cstdint>
#include <string_view>

namespace tools {
namespace {

const char* encoding_of(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xff\xfe\0\0"sv))
    return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv))
    return "UTF-32BE";
  if (start.starts_with("\xff\xfe"))
    return "UTF-16LE";
  return start.starts_with("\xfe\xff") ? "UTF-16BE" : "UTF-8";
}

} // namespace

line_reader::line_reader(std::istream& input, const table_limits& most)
    : input_(input), most_(most) {
  read_chunk();
  encoding_ = encoding_of(encoded_);
  decoder_ = iconv_open("UTF-8", encoding_);
  if (reinterpret_cast<std::intptr_t>(decoder_) == -1)
    reject(1, fmt::format("this system cannot decode {}; save the file as UTF-8", encoding_));
}

bool line_reader::next(std::string& line) {
  line.clear();
  int byte = next_byte();
  if (byte == '\n' && after_carriage_return_)
    byte = next_byte();
  if (byte == end_of_input)
    return false;
  if (++number_ > most_.lines)
    reject(number_, fmt::format("a file may have at most {} lines", most_.lines));

  for (; byte != end_of_input && byte != '\n' && byte != '\r'; byte = next_byte()) {
    if (byte == undecodable)
      reject(number_, fmt::format("the text after {} is not {}; save the file as UTF-8 (in Excel, "
                                  "\"CSV UTF-8\"), or unpack it if it is compressed",
                                  excerpt(line), encoding_));
    if (byte == 0)
      reject(number_, "found a NUL character, as in binary data or in UTF-16 without a byte order "
                      "mark; unpack the file, or save it as UTF-8");
    line += static_cast<char>(byte);
    if (line.size() > most_.row_bytes)
      reject(number_, fmt::format("a line may have at most {} bytes", most_.row_bytes));
  }
  after_carriage_return_ = byte == '\r';

  // On any line, because files that were joined with `cat` keep one mark each.
  if (line.starts_with(byte_order_mark)) {
    line.erase(0, byte_order_mark.size());
    marked_ = true;
  }
  return true;
}

bool line_reader::read_chunk() {
  constexpr std::size_t chunk_bytes = 65'536;
  const std::size_t kept = encoded_.size();
  encoded_.resize(kept + chunk_bytes);
  input_.read(&encoded_[kept], chunk_bytes);
  if (input_.bad())
    reject(number_, "the input cannot be read");
  const auto bytes = static_cast<std::size_t>(input_.gcount());
  encoded_.resize(kept + bytes);

  bytes_read_ += bytes;
  if (bytes_read_ > most_.file_bytes)
    reject(number_, fmt::format("a file may have at most {} bytes", most_.file_bytes));
  return bytes > 0;
}

/// Leaves in `encoded_` a character that the end of the chunk has cut, or all from an invalid one.
void line_reader::decode() {
  decoded_.resize(2 * encoded_.size()); // At worst, two bytes of UTF-16 become three.
  char* from = encoded_.data();
  char* to = decoded_.data();
  std::size_t unread = encoded_.size();
  std::size_t room = decoded_.size();
  invalid_ = iconv(decoder_, &from, &unread, &to, &room) == SIZE_MAX && errno != EINVAL;
  encoded_.erase(0, encoded_.size() - unread);
  decoded_.resize(decoded_.size() - room);
  position_ = 0;
}

int line_reader::next_byte() {
  while (position_ == decoded_.size()) {
    if (invalid_)
      return undecodable;
    decode();
    if (decoded_.empty() && !invalid_ && !read_chunk())
      return encoded_.empty() ? end_of_input : undecodable;
  }
  return static_cast<unsigned char>(decoded_[position_++]);
}

} // namespace tools
