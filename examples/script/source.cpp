#include "examples/script/source.hpp"

#include "examples/script/binding/function.hpp"
#include "troupe/memory_size.hpp"

#include <spdlog/fmt/fmt.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string_view>

namespace script {
namespace {

constexpr std::size_t most_source_bytes = std::size_t{64} << 20;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string read_all(std::FILE* input, const std::string& file) {
  std::string text;
  std::array<char, 4096> piece{};
  while (const std::size_t bytes = std::fread(piece.data(), 1, piece.size(), input))
    if (text.append(piece.data(), bytes).size() > most_source_bytes)
      refuse(fmt::format("cannot read {}: a script may have up to {}", file,
                         troupe::format_bytes(most_source_bytes)));
  if (std::ferror(input) != 0)
    refuse(fmt::format("cannot read {}: {}", file, std::strerror(errno)));
  return text;
}

std::string read_file(const std::string& file) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> input{std::fopen(file.c_str(), "rb"),
                                                              std::fclose};
  if (input == nullptr)
    refuse(fmt::format("cannot open {}: {}", file, std::strerror(errno)));
  return read_all(input.get(), file);
}

} // namespace

std::string read_source(const std::string& file) {
  std::string text = file == "-" ? read_all(stdin, "standard input") : read_file(file);
  if (text.starts_with(byte_order_mark))
    text.erase(0, byte_order_mark.size());
  // Lua's own loader skips to the next LF, which is all of a file whose lines end with CR.
  if (text.starts_with('#'))
    text.insert(0, "--");
  return text;
}

} // namespace script
