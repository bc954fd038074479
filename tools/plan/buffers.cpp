#include "tools/plan/buffers.hpp"

#include "tools/output/failure.hpp"
#include "tools/table/formulas.hpp"
#include "tools/table/numbers.hpp"
#include "tools/table/table.hpp"
#include "tools/table/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <limits>
#include <tuple>
#include <unordered_map>

namespace plan {
namespace {

using namespace tools;

namespace column {
enum : std::size_t { id, lower, upper, size, accesses, alignment, offset };
constexpr std::array<std::string_view, 7> names{"id",       "lower",     "upper", "size",
                                                "accesses", "alignment", "offset"};

/// Their cells have been read as numbers, so they are no formulas however they are spelt.
constexpr std::array numbers{lower, upper, size, accesses, alignment};
} // namespace column

bool has_three_numbers(const cell_splitter& cells) {
  std::size_t numbers = 0;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    const std::string_view digits = cells[cell].substr(cells[cell].starts_with('-') ? 1 : 0);
    const parsed_number number = parse_whole_number(digits);
    if (number.problem == nullptr || number.ambiguous)
      ++numbers;
  }
  return numbers >= 3;
}

constexpr table_format buffer_format{.columns = column::names,
                                     .required = 4,
                                     .size_column = column::size,
                                     .usual_header = "id,lower,upper,size",
                                     .looks_like_data = has_three_numbers,
                                     .free_text = true};
constexpr table_limits buffer_limits{.file_bytes = std::size_t{64} << 20, .lines = 1'000'000};

/// Each row is written with a cell for each column, however few it had.
constexpr std::size_t most_columns = 256;

std::int64_t time_in(const table_reader& row, std::size_t column) {
  const bool negative = row.text(column).starts_with('-');
  const parsed_number time = parse_whole_number(row.text(column).substr(negative ? 1 : 0));
  if (time.problem != nullptr)
    row.reject_cell(column, time.problem);
  if (time.value > std::numeric_limits<std::int64_t>::max())
    row.reject_cell(column, "does not fit in 63 bits");
  return static_cast<std::int64_t>(time.value) * (negative ? -1 : 1);
}

troupe::packing_item item_in(const table_reader& row, std::size_t alignment) {
  troupe::packing_item item{.lower = time_in(row, column::lower),
                            .upper = time_in(row, column::upper),
                            .bytes = row.number(column::size)};
  if (item.upper < item.lower)
    row.reject_cell(column::upper, fmt::format("is before the lower, {}", item.lower));
  if (!row.text(column::accesses).empty()) {
    const std::uint64_t accesses = row.number(column::accesses);
    if (accesses > std::numeric_limits<std::uint32_t>::max())
      row.reject_cell(column::accesses, "does not fit in 32 bits");
    item.accesses = static_cast<std::uint32_t>(accesses);
  }
  if (!row.text(column::alignment).empty())
    if (const std::uint64_t wanted = row.number(column::alignment);
        wanted == 0 || alignment % wanted != 0)
      row.reject_cell(column::alignment,
                      fmt::format("does not divide --alignment, which is {}", alignment));
  return item;
}

/// Whether a row is a spreadsheet's sum of the rows above it.
bool is_total(std::string_view id, std::size_t bytes, std::size_t bytes_above) {
  if (id.ends_with(':'))
    id.remove_suffix(1);
  return bytes == bytes_above &&
         (is_word(id, "total") || is_word(id, "totals") || is_word(id, "grand total"));
}

/// Quotes whatever a reader could take for padding, a comment, a mark or the end of the cell.
std::string as_cell(std::string_view text, char separator) {
  if (text.find_first_of("\"\n\t #`=") == std::string_view::npos && trim(text) == text &&
      text.find(separator) == std::string_view::npos && !text.starts_with(byte_order_mark))
    return std::string{text};
  std::string cell = "\"";
  for (const char c : text)
    cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

/// A table with offsets is a plan, whose text was escaped when it was written.
std::string_view original_text(const table_reader& table, std::string_view cell) {
  return table.position(column::offset) != table_reader::absent ? unescape_formula(cell) : cell;
}

/// Joins the cells that `cell_at` gives, around the offset column or before a new one.
template <class Fn>
buffers::text join(const table_reader& table, Fn cell_at) {
  buffers::text row;
  const char separator = table.separator();
  for (std::size_t cell = 0; cell < table.header().size(); ++cell) {
    const bool is_number = std::ranges::any_of(
        column::numbers, [&](std::size_t each) { return table.position(each) == cell; });
    const std::string_view given = cell_at(cell);
    const std::string text = as_cell(
        is_number ? std::string{given} : escape_formula(original_text(table, given)), separator);
    if (cell < table.position(column::offset))
      row.before += text + separator;
    else if (cell > table.position(column::offset))
      row.after += separator + text;
  }
  return row;
}

} // namespace

buffers read_buffers(std::istream& input, std::size_t alignment) {
  table_reader table{input, buffer_format, buffer_limits};
  const std::vector<std::string> header = table.header();
  const char separator = table.separator();
  if (header.size() + (table.position(column::offset) == table_reader::absent ? 1 : 0) >
      most_columns)
    reject(0, fmt::format("a table may have at most {} columns, with its offset", most_columns));

  buffers result;
  result.header = join(table, [&](std::size_t cell) { return std::string_view{header[cell]}; });
  if (table.has_byte_order_mark()) // Without the mark, Excel reads UTF-8 in the local code page.
    result.header.before.insert(0, byte_order_mark);
  std::unordered_map<std::string, std::size_t> lines_of_ids;
  std::size_t bytes = 0;
  while (table.next()) {
    if (result.items.size() == most_buffers)
      reject(table.line(), fmt::format("a table may have at most {} buffers", most_buffers));
    if (table.header() != header || table.separator() != separator)
      reject(table.line(), "the header above this row differs from the first one");

    const std::string& id = result.ids.emplace_back(
        trim(original_text(table, table.cells().verbatim(table.position(column::id)))));
    if (id.empty())
      table.reject_cell(column::id, "is empty");
    if (const auto [entry, added] = lines_of_ids.try_emplace(id, table.line()); !added)
      table.reject_cell(column::id, fmt::format("is also on line {}", entry->second));

    const troupe::packing_item& item = result.items.emplace_back(item_in(table, alignment));
    if (result.items.size() > 2 && is_total(id, item.bytes, bytes))
      reject(table.line(),
             "this row adds up the others; delete it, or rename it if it is a buffer");
    if (item.bytes > std::numeric_limits<std::size_t>::max() - bytes)
      reject(table.line(), "the sizes add up to more than 64 bits can hold");
    bytes += item.bytes;
    result.rows.push_back(
        join(table, [&](std::size_t cell) { return table.cells().verbatim(cell); }));
  }
  return result;
}

buffers load_buffers(const std::string& path, std::size_t alignment) {
  if (path == "-")
    return read_buffers(std::cin, alignment);
  std::ifstream file = open_table(path, buffer_limits);
  return read_buffers(file, alignment);
}

std::string to_csv(const buffers& table, const offsets& placed) {
  std::string csv = table.header.before + "offset" + table.header.after + '\n';
  for (std::size_t index = 0; index < placed.size(); ++index) {
    const auto& [before, after] = table.rows[index];
    csv +=
        fmt::format("{}{}{}\n", before, placed[index] ? std::to_string(*placed[index]) : "", after);
  }
  return csv;
}

std::size_t peak_live_bytes(std::span<const troupe::packing_item> items) {
  std::vector<std::tuple<std::int64_t, bool, std::size_t>> events; // Ends sort before starts.
  for (const troupe::packing_item& item : items) {
    if (item.lower < item.upper) {
      events.emplace_back(item.lower, true, item.bytes);
      events.emplace_back(item.upper, false, item.bytes);
    }
  }
  std::ranges::sort(events);
  std::size_t live = 0;
  std::size_t peak = 0;
  for (const auto& [time, starts, bytes] : events) {
    live = starts ? live + bytes : live - bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

tally::tally(std::span<const troupe::packing_item> items, const offsets& placed)
    : count(items.size()) {
  for (std::size_t index = 0; index < count; ++index) {
    const troupe::packing_item& item = items[index];
    const double worth = static_cast<double>(item.bytes) * item.accesses;
    bytes += item.bytes;
    accessed += worth;
    if (!placed[index])
      continue;
    ++placed_count;
    placed_bytes += item.bytes;
    placed_accessed += worth;
    height = std::max(height, *placed[index] + item.bytes);
  }
}

std::string share(long double part, long double whole) {
  return fmt::format("{:.2f}%", part == whole ? 100 : std::min(100 * part / whole, 99.99L));
}

} // namespace plan
