#pragma once

#include <string>

namespace script {

/// Reads a script, or standard input for "-", as text that Lua can compile with the same line
/// numbers. Throws `invalid_argument` if it is unreadable or too large.
[[nodiscard]] std::string read_source(const std::string& file);

} // namespace script
