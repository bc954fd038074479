#include "examples/replay/trace.hpp"

#include "examples/replay/failure.hpp"
#include "examples/replay/numbers.hpp"
#include "examples/replay/table.hpp"
#include "examples/replay/text.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <unordered_map>

namespace replay {
namespace {

std::uint64_t number_in(const row& cells, std::string_view column, std::string_view text) {
  const parsed_number number = parse_whole_number(text, cells.separator);
  if (number.problem != nullptr)
    reject(cells.line, fmt::format("the {} {} {}", column, excerpt(text), number.problem));
  return number.value;
}

std::uint64_t address_in(const row& cells, std::string_view column, std::string_view text) {
  return is_word(text, "(nil)") ? 0 : number_in(cells, column, text);
}

/// Pairs each free with its allocation.
class trace_builder {
public:
  explicit trace_builder(const limits& most) : most_(most) {}

  void add(const row& cells) {
    if (is_word(cells.action, "allocate failure")) {
      ++trace_.skipped_failures;
      return;
    }
    const bool allocates = is_word(cells.action, "allocate");
    if (!allocates && !is_word(cells.action, "free") && !is_word(cells.action, "deallocate"))
      reject(cells.line, fmt::format("the Action {} is not allocate, free, deallocate or allocate "
                                     "failure",
                                     excerpt(cells.action)));

    const std::uint64_t pointer = address_in(cells, "Pointer", cells.pointer);
    event next{.bytes = number_in(cells, "Size", cells.size),
               .line = static_cast<std::uint32_t>(cells.line),
               .stream = index_of_stream(cells)};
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
  std::uint16_t index_of_stream(const row& cells) {
    const auto index = static_cast<std::uint16_t>(streams_.size());
    const auto entry = streams_.try_emplace(address_in(cells, "Stream", cells.stream), index).first;
    if (streams_.size() > most_.streams)
      reject(cells.line, fmt::format("a log may have at most {} streams", most_.streams));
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
  table_reader table{input, most};
  trace_builder builder{most};
  for (std::size_t rows = 0; const std::optional<row> cells = table.next(); ++rows) {
    builder.add(*cells);
    meter.update("reading", rows, 0);
  }
  return std::move(builder).finish();
}

trace load_trace(const std::string& path, progress& meter) {
  if (path == "-")
    return read_trace(std::cin, meter);

  const limits most;
  std::error_code unknown; // Pipes have no size, and a missing file fails below with its reason.
  if (std::filesystem::is_directory(path, unknown))
    reject(0, fmt::format("'{}' is a directory, not a log", path));
  if (const auto bytes = std::filesystem::file_size(path, unknown);
      !unknown && bytes > most.file_bytes)
    reject(0, fmt::format("'{}' has {} bytes, and a log may have at most {}", path, bytes,
                          most.file_bytes));

  std::ifstream file{path, std::ios::binary};
  if (!file)
    reject(0, fmt::format("cannot open '{}': {}", path, std::generic_category().message(errno)));
  return read_trace(file, meter, most);
}

} // namespace replay
