#pragma once

#include "tools/table/cells.hpp"
#include "tools/table/limits.hpp"
#include "tools/table/lines.hpp"

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <istream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tools {

/// What a program expects of its table. Columns are known by their index in `columns`.
struct table_format {
  std::span<const std::string_view> columns;
  std::size_t required = 0;    ///< So many of the first columns must be there.
  std::size_t size_column = 0; ///< Where a bare thousands separator is to be feared.
  std::string_view usual_header;

  /// Whether a line above the header is data, rather than a title.
  bool (*looks_like_data)(const cell_splitter& cells) = nullptr;

  /// Whether the first cell is the user's own text, so that data may start as a comment does.
  bool free_text = false;

  /// Sees the first bytes, and may refuse a file of another kind that users will bring.
  void (*check_start)(std::string_view bytes) = nullptr;
};

/// Finds the table in a file: its separator, its header, and the rows that are not decoration.
class table_reader {
public:
  static constexpr std::size_t absent = std::string_view::npos;

  /// Borrows `input` and reads up to the header. Throws `failure`, as `next` does.
  table_reader(std::istream& input, const table_format& format, const table_limits& most);

  /// Moves to the next row, or returns false at the end.
  bool next();

  /// The names in the latest header. Files that were joined have one each.
  [[nodiscard]] const std::vector<std::string>& header() const noexcept { return header_; }
  [[nodiscard]] char separator() const noexcept { return separator_; }

  /// Whether the text so far has had a byte order mark.
  [[nodiscard]] bool has_byte_order_mark() const noexcept { return lines_.has_byte_order_mark(); }

  /// Where a column is in the header, or `absent`.
  [[nodiscard]] std::size_t position(std::size_t column) const { return positions_[column]; }

  /// The line that the row starts on.
  [[nodiscard]] std::size_t line() const noexcept { return row_line_; }

  /// The row's cells by position, and its cell in a column. Both are lent until the next row.
  [[nodiscard]] const cell_splitter& cells() const noexcept { return cells_; }
  [[nodiscard]] std::string_view text(std::size_t column) const { return cells_[position(column)]; }

  /// The whole number in a column. Throws `failure`.
  [[nodiscard]] std::uint64_t number(std::size_t column) const;

  /// Refuses the row for its cell in a column. `problem` completes a sentence about the cell.
  [[noreturn]] void reject_cell(std::size_t column, std::string_view problem) const;

private:
  void find_header();
  bool adopt_header();
  bool adopt_header(char separator);
  bool looks_like_data();
  bool is_skipped();
  void split_row();
  void check_width() const;

  table_format format_;
  table_limits most_;
  line_reader lines_;
  std::string line_;
  cell_splitter cells_;
  std::size_t row_line_ = 0;

  char separator_ = ',';
  std::vector<std::string> header_;
  std::vector<std::size_t> positions_;

  std::size_t incomplete_header_line_ = 0; ///< The best guess at what was meant as the header.
  std::string_view missing_column_;
};

/// Opens a table's file. Throws `failure` if it cannot, or if the file is over the limit.
[[nodiscard]] std::ifstream open_table(const std::string& path, const table_limits& most);

} // namespace tools
