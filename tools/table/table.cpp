#include "tools/table/table.hpp"

#include "tools/output/failure.hpp"
#include "tools/table/numbers.hpp"
#include "tools/table/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

namespace tools {
namespace {

constexpr std::string_view separators = ",;\t|";
constexpr std::size_t nowhere = std::string_view::npos;

bool mentions(std::string_view line, std::string_view word) {
  const auto same = [](char found, char wanted) { return to_lower(found) == to_lower(wanted); };
  return std::search(line.begin(), line.end(), word.begin(), word.end(), same) != line.end();
}

/// A comment, a code fence, Excel's `sep=;` hint, or a row with nothing in its cells.
bool is_decoration(std::string_view line) {
  line = trim(line);
  if (line.find_first_not_of(",;|\" \t") == nowhere)
    return true;
  if (line.starts_with('"'))
    line.remove_prefix(1);
  // A spreadsheet's error in the first cell starts like a comment, but the row is data.
  for (const auto error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
    if (line.starts_with(error))
      return false;
  return line.starts_with('#') || line.starts_with("```") || is_word(line.substr(0, 4), "sep=");
}

bool is_digits(std::string_view text, std::size_t count) {
  return text.size() == count && text.find_first_not_of("0123456789") == nowhere;
}

} // namespace

table_reader::table_reader(std::istream& input, const table_format& format,
                           const table_limits& most)
    : format_(format), most_(most), lines_(input, most) {
  if (format_.check_start != nullptr)
    format_.check_start(lines_.start());
  find_header();
}

bool table_reader::next() {
  while (lines_.next(line_)) {
    row_line_ = lines_.number();
    if (is_skipped())
      continue;
    split_row();
    check_width();
    return true;
  }
  return false;
}

std::uint64_t table_reader::number(std::size_t column) const {
  const parsed_number number = parse_whole_number(text(column));
  if (number.problem != nullptr)
    reject_cell(column, number.problem);
  return number.value;
}

void table_reader::reject_cell(std::size_t column, std::string_view problem) const {
  reject(row_line_,
         fmt::format("the {} {} {}", format_.columns[column], excerpt(text(column)), problem));
}

void table_reader::find_header() {
  std::string problem = "the input ends without a header";
  while (lines_.next(line_)) {
    if (adopt_header())
      return;
    // Anything else above the header is a title, but to skip data would change the answer.
    if (!is_decoration(line_) && looks_like_data()) {
      problem = "this row has no header above it";
      break;
    }
    if (lines_.number() > most_.lines_above_header) {
      problem =
          fmt::format("a header may have at most {} lines above it", most_.lines_above_header);
      break;
    }
  }
  if (lines_.number() == 0)
    reject(1, fmt::format("the input is empty; a table starts with {}", format_.usual_header));
  if (incomplete_header_line_ != 0)
    reject(incomplete_header_line_,
           fmt::format("the header has no {} column; a table starts with {}", missing_column_,
                       format_.usual_header));
  reject(lines_.number(), fmt::format("{}; a table starts with {}", problem, format_.usual_header));
}

bool table_reader::adopt_header() {
  return std::ranges::any_of(separators, [this](char each) { return adopt_header(each); });
}

bool table_reader::adopt_header(char separator) {
  cells_.start(line_, separator);
  std::vector<std::size_t> found(format_.columns.size(), absent);
  std::string_view repeated;
  for (std::size_t cell = 0; cell < cells_.size(); ++cell) {
    for (std::size_t name = 0; name < found.size(); ++name) {
      if (!std::ranges::equal(cells_[cell], format_.columns[name], {}, to_lower, to_lower))
        continue;
      if (found[name] != absent)
        repeated = format_.columns[name];
      found[name] = cell;
    }
  }

  if (const auto missing = std::ranges::count(std::span{found}.first(format_.required), absent);
      missing > 0) {
    if (missing <= 2) {
      incomplete_header_line_ = lines_.number();
      const auto first_missing = std::ranges::find(found, absent) - found.begin();
      missing_column_ = format_.columns[static_cast<std::size_t>(first_missing)];
    }
    return false;
  }
  if (!repeated.empty())
    reject(lines_.number(), fmt::format("the header has more than one {} column", repeated));
  separator_ = separator;
  positions_ = std::move(found);
  header_.clear();
  for (std::size_t cell = 0; cell < cells_.size(); ++cell)
    header_.emplace_back(cells_[cell]);
  return true;
}

bool table_reader::looks_like_data() {
  return std::ranges::any_of(separators, [this](char each) {
    cells_.start(line_, each);
    return format_.looks_like_data(cells_);
  });
}

bool table_reader::is_skipped() {
  if (!is_decoration(line_))
    return mentions(line_, format_.columns[format_.size_column]) && adopt_header();
  // A first cell of several lines may begin as a comment or a blank row does.
  if (cells_.start(line_, separator_); trim(line_).starts_with('"') && cells_.unfinished())
    return false;
  if (!format_.free_text || !looks_like_data() || cells_.size() < header_.size())
    return true;
  if (!trim(line_).starts_with('"'))
    reject(row_line_,
           fmt::format(
               "{} could be a comment or a row; delete it, or put quotes around its first cell",
               excerpt(line_)));
  return false;
}

void table_reader::split_row() {
  cells_.start(line_, separator_);
  for (std::size_t bytes = line_.size(); cells_.unfinished(); bytes += line_.size() + 1) {
    if (bytes > most_.row_bytes || !lines_.next(line_))
      reject(row_line_, "a quote is opened and not closed");
    cells_.resume(line_);
  }
  if (cells_.malformed())
    reject(row_line_, "a cell goes on after its closing quote");
}

void table_reader::check_width() const {
  for (std::size_t name = 0; name < format_.required; ++name)
    if (position(name) >= cells_.size())
      reject(row_line_, fmt::format("the row {} ends before its {} column", excerpt(line_),
                                    format_.columns[name]));

  // Empty cells after the last column are harmless, unless a bare 4,096 has pushed them there.
  const bool split_size = separator_ == ',' && text(format_.size_column).size() <= 3 &&
                          is_digits(cells_[position(format_.size_column) + 1], 3);
  for (std::size_t cell = header_.size(); cell < cells_.size(); ++cell)
    if (split_size || !cells_[cell].empty())
      reject(row_line_,
             fmt::format("the row has {} cells and the header has {}; write numbers as plain "
                         "digits, and put quotes around a cell that contains {}",
                         cells_.size(), header_.size(), excerpt({&separator_, 1})));
}

std::ifstream open_table(const std::string& path, const table_limits& most) {
  std::error_code unknown; // Pipes have no size, and a missing file fails below with its reason.
  if (std::filesystem::is_directory(path, unknown))
    reject(0, fmt::format("'{}' is a directory, not a file", path));
  if (const auto bytes = std::filesystem::file_size(path, unknown);
      !unknown && bytes > most.file_bytes)
    reject(0, fmt::format("'{}' has {} bytes, and a file may have at most {}", path, bytes,
                          most.file_bytes));

  std::ifstream file{path, std::ios::binary};
  if (!file)
    reject(0, fmt::format("cannot open '{}': {}", path, std::generic_category().message(errno)));
  return file;
}

} // namespace tools
