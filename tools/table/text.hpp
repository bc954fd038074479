#pragma once

#include <string>
#include <string_view>

namespace tools {

[[nodiscard]] constexpr char to_lower(char c) noexcept {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

/// Whether `text` is `word`, which is in lower case, in any case.
[[nodiscard]] bool is_word(std::string_view text, std::string_view word) noexcept;

/// Without the spaces, tabs and no-break spaces around it.
[[nodiscard]] std::string_view trim(std::string_view text) noexcept;

/// The user's text as a message shows it: in quotes, cut short, with control characters escaped.
[[nodiscard]] std::string excerpt(std::string_view text);

} // namespace tools
