#include "examples/replay/table.hpp"

#include "examples/replay/failure.hpp"
#include "examples/replay/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace replay {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view separators = ",;\t|";
constexpr std::array column_names{"Action"sv, "Pointer"sv, "Size"sv, "Stream"sv};
constexpr std::string_view usual_header = "Thread,Time,Action,Pointer,Size,Stream";
constexpr std::size_t absent = std::string_view::npos;

bool mentions(std::string_view line, std::string_view word) {
  const auto same = [](char found, char wanted) { return to_lower(found) == wanted; };
  return std::search(line.begin(), line.end(), word.begin(), word.end(), same) != line.end();
}

/// A comment, a code fence, Excel's `sep=;` hint, or a row with nothing in its cells.
bool is_decoration(std::string_view line) {
  line = trim(line);
  if (line.find_first_not_of(",;|\" \t") == absent)
    return true;
  if (line.starts_with('"'))
    line.remove_prefix(1);
  // A spreadsheet's error in the first cell starts like a comment, but the row is an event.
  for (const auto error : {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"})
    if (line.starts_with(error))
      return false;
  return line.starts_with('#') || line.starts_with("```") || is_word(line.substr(0, 4), "sep=");
}

bool is_digits(std::string_view text, std::size_t count) {
  return text.size() == count && text.find_first_not_of("0123456789") == absent;
}

} // namespace

table_reader::table_reader(std::istream& input, const limits& most)
    : most_(most), lines_(input, most) {
  find_header();
}

std::optional<row> table_reader::next() {
  while (lines_.next(line_)) {
    // A log that was appended to has a header for each run.
    if (is_decoration(line_) || (mentions(line_, "pointer") && adopt_header()))
      continue;
    const std::size_t line = lines_.number();
    split_row(line);
    check_width(line);
    return row{.line = line,
               .separator = separator_,
               .action = cells_[columns_[action]],
               .pointer = cells_[columns_[pointer]],
               .size = cells_[columns_[size]],
               .stream = cells_[columns_[stream]]};
  }
  return std::nullopt;
}

void table_reader::find_header() {
  std::string problem = "the input ends without a header";
  while (lines_.next(line_)) {
    if (adopt_header())
      return;
    // Anything else above the header is a title, but to skip an event would change the answer.
    if (looks_like_event()) {
      problem = "this event has no header above it";
      break;
    }
    if (lines_.number() > most_.lines_above_header) {
      problem =
          fmt::format("a header may have at most {} lines above it", most_.lines_above_header);
      break;
    }
  }
  if (lines_.number() == 0)
    reject(1, fmt::format("the input is empty; a log starts with {}", usual_header));
  if (incomplete_header_line_ != 0)
    reject(incomplete_header_line_, fmt::format("the header has no {} column; a log starts with {}",
                                                missing_column_, usual_header));
  reject(lines_.number(), fmt::format("{}; a log starts with {}", problem, usual_header));
}

bool table_reader::adopt_header() {
  return std::ranges::any_of(separators, [this](char each) { return adopt_header(each); });
}

bool table_reader::adopt_header(char separator) {
  cells_.start(line_, separator);
  std::array<std::size_t, column_count> found{absent, absent, absent, absent};
  std::string_view repeated;
  for (std::size_t cell = 0; cell < cells_.size(); ++cell) {
    for (std::size_t name = 0; name < column_count; ++name) {
      if (!std::ranges::equal(cells_[cell], column_names[name], {}, to_lower, to_lower))
        continue;
      if (found[name] != absent)
        repeated = column_names[name];
      found[name] = cell;
    }
  }

  if (const auto missing = std::ranges::count(found, absent); missing > 0) {
    if (missing <= 2) {
      incomplete_header_line_ = lines_.number();
      const auto first_missing = std::ranges::find(found, absent) - found.begin();
      missing_column_ = column_names[static_cast<std::size_t>(first_missing)];
    }
    return false;
  }
  if (!repeated.empty())
    reject(lines_.number(), fmt::format("the header has more than one {} column", repeated));
  separator_ = separator;
  width_ = cells_.size();
  columns_ = found;
  return true;
}

bool table_reader::looks_like_event() {
  if (is_decoration(line_) || !mentions(line_, "0x"))
    return false;
  for (const char separator : separators) {
    cells_.start(line_, separator);
    for (std::size_t cell = 0; cell < cells_.size(); ++cell)
      if (is_word(cells_[cell], "allocate") || is_word(cells_[cell], "free"))
        return true;
  }
  return false;
}

void table_reader::split_row(std::size_t first_line) {
  cells_.start(line_, separator_);
  for (std::size_t bytes = line_.size(); cells_.unfinished(); bytes += line_.size() + 1) {
    if (bytes > most_.row_bytes || !lines_.next(line_))
      reject(first_line, "a quote is opened and not closed");
    cells_.resume(line_);
  }
  if (cells_.malformed())
    reject(first_line, "a cell goes on after its closing quote");
}

void table_reader::check_width(std::size_t line) const {
  for (std::size_t name = 0; name < column_count; ++name)
    if (columns_[name] >= cells_.size())
      reject(line, fmt::format("the row {} ends before its {} column", excerpt(line_),
                               column_names[name]));

  // Empty cells after the last column are harmless, unless a bare 4,096 has pushed them there.
  const bool split_size = separator_ == ',' && cells_[columns_[size]].size() <= 3 &&
                          is_digits(cells_[columns_[size] + 1], 3);
  for (std::size_t cell = width_; cell < cells_.size(); ++cell)
    if (split_size || !cells_[cell].empty())
      reject(line, fmt::format("the row has {} cells and the header has {}; put quotes around a "
                               "cell that contains {}",
                               cells_.size(), width_, excerpt({&separator_, 1})));
}

} // namespace replay
