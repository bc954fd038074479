#pragma once

// A spreadsheet runs a cell that begins with = + - or @, even in quotes. An apostrophe in front
// makes it text. Text that already has such apostrophes gets one more, so that this can be undone.

#include <string>
#include <string_view>

namespace tools {

[[nodiscard]] std::string escape_formula(std::string_view text);

/// The text that `escape_formula` made this cell from.
[[nodiscard]] std::string_view unescape_formula(std::string_view cell) noexcept;

} // namespace tools
