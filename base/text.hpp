#pragma once

#include "troupe/error.hpp"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::detail {

inline std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Trimmed and in lower case, whatever the locale.
inline std::string folded(std::string_view text) {
  std::string result{trimmed(text)};
  for (char& letter : result)
    if (letter >= 'A' && letter <= 'Z')
      letter = static_cast<char>(letter - 'A' + 'a');
  return result;
}

/// The number, if that is the whole text and it fits.
template <class Number>
std::optional<Number> to_number(std::string_view text) noexcept {
  Number value{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc{} || end != text.data() + text.size())
    return std::nullopt;
  return value;
}

/// Refuses a name for `what` that would swamp the messages that quote it.
inline void check_name(const char* what, std::string_view name) {
  constexpr std::size_t longest = 256;
  if (name.size() > longest)
    throw error{errc::invalid_argument, std::string{"the name of "} + what + " may have " +
                                            std::to_string(longest) + " bytes, and this has " +
                                            std::to_string(name.size())};
}

} // namespace troupe::detail
