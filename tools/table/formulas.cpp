#include "tools/table/formulas.hpp"

#include <algorithm>
#include <array>
#include <charconv>

namespace tools {
namespace {

/// Spreadsheets for East Asia take the full-width signs too.
constexpr std::array<std::string_view, 9> formula_starts{
    "=", "+", "-", "@", "\t", "\uff1d", "\uff0b", "\uff0d", "\uff20"};
constexpr std::array<std::string_view, 4> padding{"'", " ", "\n", "\u00a0"};

bool is_negative_number(std::string_view text) noexcept {
  double value = 0;
  const char* end = text.data() + text.size();
  return text.size() > 1 && text[0] == '-' && text[1] >= '0' && text[1] <= '9' &&
         std::from_chars(text.data(), end, value).ptr == end;
}

bool needs_escape(std::string_view text) noexcept {
  if (is_negative_number(text))
    return false;
  const auto begins = [&text](std::string_view start) { return text.starts_with(start); };
  for (const std::string_view* skipped = nullptr;
       (skipped = std::ranges::find_if(padding, begins)) != padding.end();)
    text.remove_prefix(skipped->size());
  return std::ranges::any_of(formula_starts, begins);
}

} // namespace

std::string escape_formula(std::string_view text) {
  return (needs_escape(text) ? "'" : "") + std::string{text};
}

std::string_view unescape_formula(std::string_view cell) noexcept {
  return cell.starts_with('\'') && needs_escape(cell.substr(1)) ? cell.substr(1) : cell;
}

} // namespace tools
