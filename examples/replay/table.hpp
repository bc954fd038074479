#pragma once

#include "examples/replay/cells.hpp"
#include "examples/replay/limits.hpp"
#include "examples/replay/lines.hpp"

#include <array>
#include <cstddef>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

namespace replay {

/// The cells of one event that a replay needs, lent until the next row is read.
struct row {
  std::size_t line;
  char separator;
  std::string_view action, pointer, size, stream;
};

/// Finds the table in a log: its separator, its header, and the rows that are not decoration.
class table_reader {
public:
  /// Borrows `input` and reads up to the header. Throws `failure`, as `next` does.
  table_reader(std::istream& input, const limits& most);

  /// The next event's row, or nothing at the end.
  std::optional<row> next();

private:
  enum column : std::size_t { action, pointer, size, stream, column_count };

  void find_header();
  bool adopt_header();
  bool adopt_header(char separator);
  bool looks_like_event();
  void split_row(std::size_t first_line);
  void check_width(std::size_t line) const;

  limits most_;
  line_reader lines_;
  std::string line_;
  cell_splitter cells_;

  char separator_ = ',';
  std::size_t width_ = 0;
  std::array<std::size_t, column_count> columns_{};

  std::size_t incomplete_header_line_ = 0; ///< The best guess at what was meant as the header.
  std::string_view missing_column_;
};

} // namespace replay
