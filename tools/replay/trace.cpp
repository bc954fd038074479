#include "tools/replay/trace.hpp"

#include "tools/output/failure.hpp"
#include "tools/table/table.hpp"
#include "tools/table/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <limits>
#include <unordered_map>

namespace replay {
namespace {

using namespace tools;

namespace column {
enum : std::size_t { action, pointer, size, stream };
constexpr std::array<std::string_view, 4> names{"Action", "Pointer", "Size", "Stream"};
} // namespace column

bool looks_like_event(const cell_splitter& cells) {
  bool acts = false;
  bool points = false;
  for (std::size_t cell = 0; cell < cells.size(); ++cell) {
    acts = acts || is_word(cells[cell], "allocate") || is_word(cells[cell], "free");
    points = points || is_word(cells[cell].substr(0, 2), "0x");
  }
  return acts && points;
}

bool is_pickle(std::string_view bytes) {
  using namespace std::string_view_literals;
  // From protocol 2 on, a pickle says so. Before that, these begin a dictionary or a list.
  return std::ranges::any_of(std::array{"\x80"sv, "(dp0"sv, "(lp0"sv, "}q\0"sv, "]q\0"sv},
                             [&](std::string_view start) { return bytes.starts_with(start); });
}

bool is_snapshot_in_json(std::string_view bytes) {
  std::string text{bytes};
  std::erase(text, '\0'); // In any of Unicode's encodings, that leaves the ASCII.
  const std::size_t first = text.find_first_not_of("\xef\xbb\xbf\xfe\xff \t\r\n");
  const auto has = [&](const char* key) { return text.find(key) != std::string::npos; };
  return first != std::string::npos && (text[first] == '{' || text[first] == '[') &&
         (has("\"segments\"") || has("\"device_traces\"") || has("\"total_size\""));
}

void refuse_snapshot(std::string_view bytes) {
  if (is_pickle(bytes) || is_snapshot_in_json(bytes))
    reject(0,
           "this looks like a PyTorch memory snapshot; convert it with "
           "'snapshot_to_trace.py SNAPSHOT log.csv', and replay log.csv. The script is installed "
           "beside troupe-replay, and is in the source's scripts folder");
}

constexpr table_format log_format{.columns = column::names,
                                  .required = column::names.size(),
                                  .size_column = column::size,
                                  .usual_header = "Thread,Time,Action,Pointer,Size,Stream",
                                  .looks_like_data = looks_like_event,
                                  .check_start = refuse_snapshot};

table_limits of_table(const limits& most) {
  return {.file_bytes = most.file_bytes, .lines = most.lines};
}

std::uint64_t address_in(const table_reader& row, std::size_t column) {
  return is_word(row.text(column), "(nil)") ? 0 : row.number(column);
}

/// Pairs each free with its allocation.
class trace_builder {
public:
  explicit trace_builder(const limits& most) : most_(most) {}

  void add(const table_reader& row) {
    const std::string_view verb = row.text(column::action);
    if (is_word(verb, "allocate failure")) {
      ++trace_.skipped_failures;
      return;
    }
    const bool allocates = is_word(verb, "allocate");
    if (!allocates && !is_word(verb, "free") && !is_word(verb, "deallocate"))
      row.reject_cell(column::action, "is not allocate, free, deallocate or allocate failure");

    const std::uint64_t pointer = address_in(row, column::pointer);
    event next{.bytes = row.number(column::size),
               .line = static_cast<std::uint32_t>(row.line()),
               .stream = index_of_stream(row)};
    if (pointer == 0 && next.bytes != 0)
      reject(next.line, fmt::format("a null pointer cannot have {} bytes", next.bytes));
    if (pointer != 0 && allocates)
      begin_block(pointer, next);
    else if (pointer != 0)
      end_block(pointer, next);
    trace_.events.push_back(next);
  }

  trace finish() && {
    for (const auto& [pointer, allocation] : live_)
      trace_.leaks.push_back(allocation);
    std::ranges::sort(trace_.leaks, {}, &event::line);
    trace_.streams = streams_.size();
    return std::move(trace_);
  }

private:
  std::uint16_t index_of_stream(const table_reader& row) {
    const auto index = static_cast<std::uint16_t>(streams_.size());
    const auto entry = streams_.try_emplace(address_in(row, column::stream), index).first;
    if (streams_.size() > most_.streams)
      reject(row.line(), fmt::format("a log may have at most {} streams", most_.streams));
    return entry->second;
  }

  void begin_block(std::uint64_t pointer, event& next) {
    next.what = action::allocate;
    next.slot = take_slot();
    if (const auto [entry, added] = live_.try_emplace(pointer, next); !added)
      reject(next.line, fmt::format("{:#x} is allocated again, but is still live from line {}",
                                    pointer, entry->second.line));
    if (live_.size() > most_.live_blocks)
      reject(next.line, fmt::format("a log may have at most {} live blocks", most_.live_blocks));
    if (next.bytes > std::numeric_limits<std::size_t>::max() - live_bytes_)
      reject(next.line, "the live blocks add up to more bytes than 64 bits can address");
    live_bytes_ += next.bytes;
    trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
  }

  void end_block(std::uint64_t pointer, event& next) {
    const auto entry = live_.extract(pointer);
    if (!entry)
      reject(next.line, fmt::format("{:#x} is freed, but is not allocated", pointer));
    const event& allocation = entry.mapped();
    if (allocation.bytes != next.bytes)
      reject(next.line, fmt::format("{:#x} is freed with {} bytes, but line {} allocated {}",
                                    pointer, next.bytes, allocation.line, allocation.bytes));
    next.what = next.stream == allocation.stream ? action::free : action::free_elsewhere;
    next.slot = allocation.slot;
    vacant_slots_.push_back(next.slot);
    live_bytes_ -= next.bytes;
  }

  std::uint32_t take_slot() {
    if (vacant_slots_.empty())
      return static_cast<std::uint32_t>(trace_.slots++);
    const std::uint32_t slot = vacant_slots_.back();
    vacant_slots_.pop_back();
    return slot;
  }

  limits most_;
  trace trace_;
  std::unordered_map<std::uint64_t, event> live_;
  std::unordered_map<std::uint64_t, std::uint16_t> streams_;
  std::vector<std::uint32_t> vacant_slots_;
  std::size_t live_bytes_ = 0;
};

} // namespace

trace read_trace(std::istream& input, progress& meter, const limits& most) {
  table_reader table{input, log_format, of_table(most)};
  trace_builder builder{most};
  for (std::size_t rows = 0; table.next(); ++rows) {
    builder.add(table);
    meter.update("reading", rows, 0);
  }
  return std::move(builder).finish();
}

trace load_trace(const std::string& path, progress& meter) {
  if (path == "-")
    return read_trace(std::cin, meter);

  std::ifstream file = open_table(path, of_table({}));
  return read_trace(file, meter);
}

} // namespace replay
