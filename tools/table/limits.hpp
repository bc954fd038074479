#pragma once

#include <cstddef>

namespace tools {

/// The most that a table may hold. These bound the reader's time and memory on any input.
struct table_limits {
  std::size_t file_bytes = 0;
  std::size_t lines = 0;
  std::size_t row_bytes = 65'536;
  std::size_t lines_above_header = 1'000;
};

} // namespace tools
