#include "tools/table/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace tools {

bool is_word(std::string_view text, std::string_view word) noexcept {
  return std::ranges::equal(text, word, {}, to_lower);
}

std::string_view trim(std::string_view text) noexcept {
  using namespace std::string_view_literals;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" "sv, "\t"sv, "\u00a0"sv}) {
      if (text.starts_with(space))
        text.remove_prefix(space.size());
      if (text.ends_with(space))
        text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 48;
  std::string shown = "'";
  for (const char c : text.substr(0, longest)) {
    if (const auto byte = static_cast<unsigned char>(c); byte < 0x20 || byte == 0x7f)
      shown += fmt::format("\\x{:02x}", byte);
    else
      shown += c;
  }
  return shown + (text.size() > longest ? "...'" : "'");
}

} // namespace tools
