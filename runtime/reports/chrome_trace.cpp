#include "runtime/reports/formats.hpp"
#include "runtime/reports/tenants.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

// A device is a process, with a thread for each stream and a counter for each kind of bytes,
// each budget and each region.

namespace troupe::detail {
namespace {

using std::chrono::nanoseconds;

/// The least length of a slice, and of the gap after it. A viewer rounds times, and drops a slice
/// that then overlaps its neighbour.
constexpr nanoseconds least_gap{10};

/// A counter keeps two samples from each of this many parts of the run: the highest and the last.
constexpr int counter_parts = 20'000;

std::string microseconds(nanoseconds time) {
  return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

struct counter {
  struct sample {
    nanoseconds at{};
    std::ptrdiff_t bytes = 0;
  };

  sample last;
  std::optional<sample> highest; ///< Of those that are not yet written.
};

struct slice {
  std::string_view name = "fence";
  std::optional<nanoseconds> submitted;
  std::optional<nanoseconds> begun;
  nanoseconds start{};
  nanoseconds end{};
  std::size_t track = 0; ///< Zero until it is written.
};

struct lane {
  std::size_t track = 0;
  std::size_t finished = 0;
  std::deque<slice> commands; ///< By number, from 1.
  std::multimap<std::uint64_t, command_id> waits;
};

class chrome_trace {
public:
  chrome_trace(output_file& to, nanoseconds length)
      : to_(to), part_(std::max(length / counter_parts, least_gap)) {
    to_.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  void add(const recorder::entry& next) {
    now_ = next.at;
    text_ = next.text;
    tenants_.add(next);
    std::visit([this](const auto& event) { see(event); }, next.what);
  }

  void finish(bool whole) {
    for (auto& [timeline, own] : lanes_)
      if (own.finished < own.commands.size() && own.commands[own.finished].begun)
        put_command({timeline, own.finished + 1}, R"(,"unfinished":true)");
    for (auto& [key, series] : counters_)
      put_samples(key, series);
    if (!whole)
      put('i', 1, 0, now_, R"("name":"the recording is full","s":"g")");
    to_.write("\n]}\n");
  }

private:
  /// The process, the group of counters, and the name within it, which may be a user's.
  using counter_key = std::tuple<std::size_t, std::string_view, std::string_view>;

  void see(const event::budget_made&) {}
  void see(const event::charged&) {}

  void see(const event::allocated& event) {
    count(event.asked_of, "live bytes", "pinned live bytes", rounded(event.bytes));
    count_for_holder(event, rounded(event.bytes));
  }

  void see(const event::dropped& event) {
    count(event.asked_of, "live bytes", "pinned live bytes", -rounded(event.bytes));
    count_for_holder(event, -rounded(event.bytes));
  }

  void see(const event::pending_changed& event) {
    count(event.heap, "pending bytes", "pinned pending bytes", event.rounded_bytes);
  }

  void see(const event::returned&) {}

  void see(const event::heap_resized& event) {
    count(event.heap, "reserved bytes", "pinned reserved bytes",
          rounded(event.memory.size()) * (event.grew ? 1 : -1));
  }

  void see(const event::refused& event) {
    put('i', process_of(event.asked_of->device), 0, now_,
        fmt::format(R"("name":{},"s":"p","args":{{{}}})",
                    json_string("refused: " + make_error_code(event.code).message()),
                    request_args(event)));
  }

  void see(const event::wait_began& event) {
    put_wait('b', *event.device, event.request, request_args(event));
  }

  void see(const event::wait_ended& event) { put_wait('e', *event.device, event.request, {}); }

  void see(const event::evicted& event) {
    const std::string_view region = text_.substr(0, event.name_bytes);
    put('i', process_of(*event.device), 0, now_,
        fmt::format(R"("name":"eviction","s":"p","args":{{"region":{},"bytes":{},"forced_by":{}}})",
                    json_string(region), event.bytes, json_string(text_.substr(region.size()))));
    count({process_of(*event.device), "evicted bytes of region", region},
          static_cast<std::ptrdiff_t>(event.bytes));
  }

  void see(const event::pages_resized& event) {
    for (const char* name : {"paged bytes", "live bytes", "reserved bytes"})
      count({process_of(*event.device), "memory", name}, event.bytes);
  }

  void see(const event::paged& event) {
    count({process_of(*event.device), event.in ? "loaded bytes of region" : "saved bytes of region",
           text_},
          static_cast<std::ptrdiff_t>(event.bytes));
  }

  void see(const event::stream_opened& event) {
    // Above the processes' numbers, since a viewer takes a thread of the same number for the main.
    const std::size_t track = lanes_[&event.stream->timeline].track = 1000 + ++tracks_;
    put('M', process_of(event.stream->device), track, {},
        fmt::format(R"("name":"thread_name","args":{{"name":{}}})",
                    json_string("stream " + std::string{text_})));
  }

  void see(const event::submitted& event) {
    slice& command = slice_of(event.command);
    command.name = text_.empty() ? "task" : text_;
    command.submitted = now_;
  }

  void see(const event::begun& event) { slice_of(event.command).begun = now_; }

  void see(const event::waits_for& event) {
    lanes_[event.command.timeline].waits.emplace(event.command.number, event.earlier);
  }

  void see(const event::finished& event) {
    put_command(event.command, text_.empty() ? "" : R"(,"error":)" + json_string(text_));
    ++lanes_[event.command.timeline].finished;
  }

  /// A GPU's command cannot start before it is issued, nor before what it follows has finished.
  void put_command(command_id position, const std::string& more_args) {
    lane& own = lanes_[position.timeline];
    slice& command = slice_of(position);
    const auto [first_wait, last_wait] = own.waits.equal_range(position.number);
    command.track = own.track;
    command.start = command.begun.value_or(now_);
    if (position.number > 1)
      command.start = std::max(command.start, own.commands[position.number - 2].end + least_gap);
    for (auto wait = first_wait; wait != last_wait; ++wait)
      command.start = std::max(command.start, slice_of(wait->second).end + least_gap);
    command.end = std::max(now_, command.start + least_gap);

    put('X', process_of(position.timeline->stream->device), own.track, command.start,
        fmt::format(R"("cat":"command","name":{},"dur":{},"args":{{"queued_us":{}{}}})",
                    json_string(command.name), microseconds(command.end - command.start),
                    microseconds(command.start - command.submitted.value_or(command.start)),
                    more_args));
    for (auto wait = first_wait; wait != last_wait; ++wait)
      put_arrow(wait->second, position);
    own.waits.erase(first_wait, last_wait);
  }

  /// Each end binds to the slice that covers its time.
  void put_arrow(command_id from, command_id to) {
    if (slice_of(from).track == 0)
      return;
    const std::string fields = fmt::format(R"("cat":"wait","name":"wait","id":{})", ++arrows_);
    const auto put_end = [&](char phase, command_id position, const std::string& own_fields) {
      const slice& command = slice_of(position);
      put(phase, process_of(position.timeline->stream->device), command.track,
          (command.start + command.end) / 2, own_fields);
    };
    put_end('s', from, fields);
    put_end('f', to, fields + R"(,"bp":"e")");
  }

  void put_wait(char phase, const device_state& device, std::uint64_t request,
                const std::string& args) {
    put(phase, process_of(device), 0, now_,
        fmt::format(R"("cat":"memory","name":{},"id2":{{"local":"{:#x}"}},"args":{{{}}})",
                    json_string(text_), request, args));
  }

  void count(const block_owner* heap, std::string_view name, std::string_view pinned_name,
             std::ptrdiff_t change) {
    count({process_of(heap->device), "memory",
           heap->kind == memory_kind::pinned ? pinned_name : name},
          change);
  }

  void count_for_holder(const auto& event, std::ptrdiff_t change) {
    if (const auto holder = tenants_.holder_of(event.address))
      count({process_of(event.asked_of->device), "live bytes of budget", *holder}, change);
  }

  std::string request_args(const auto& event) const {
    const auto asker = tenants_.name_of(event.budget);
    return fmt::format(R"("bytes":{}{})", event.bytes,
                       asker ? R"(,"budget":)" + json_string(*asker) : "");
  }

  void count(counter_key key, std::ptrdiff_t change) {
    counter& series = counters_[key];
    if (series.last.at / part_ != now_ / part_)
      put_samples(key, series);
    series.last = {now_, series.last.bytes + change};
    if (!series.highest || series.last.bytes > series.highest->bytes)
      series.highest = series.last;
  }

  void put_samples(counter_key key, counter& series) {
    const auto put_sample = [&](counter::sample one) {
      const auto [process, group, name] = key;
      put('C', process, 0, one.at,
          fmt::format(R"("name":"{}","args":{{{}:{}}})", group, json_string(name), one.bytes));
    };
    if (series.highest && series.highest->bytes != series.last.bytes)
      put_sample(*series.highest);
    if (std::exchange(series.highest, std::nullopt))
      put_sample(series.last);
  }

  void put(char phase, std::size_t process, std::size_t track, nanoseconds at,
           std::string_view fields) {
    to_.write(fmt::format(R"({}{{"ph":"{}","pid":{},"tid":{},"ts":{},{}}})",
                          std::exchange(separator_, ",\n"), phase, process,
                          track != 0 ? track : process, microseconds(at), fields));
  }

  std::size_t process_of(const device_state& device) {
    const auto [known, is_new] = processes_.try_emplace(&device, processes_.size() + 1);
    if (is_new)
      put('M', known->second, 0, {},
          fmt::format(R"("name":"process_name","args":{{"name":"{}"}})", to_string(device.where)));
    return known->second;
  }

  slice& slice_of(command_id position) {
    std::deque<slice>& commands = lanes_[position.timeline].commands;
    commands.resize(std::max<std::size_t>(commands.size(), position.number));
    return commands.at(position.number - 1);
  }

  static std::ptrdiff_t rounded(std::size_t bytes) {
    return static_cast<std::ptrdiff_t>(block_size_for(bytes));
  }

  output_file& to_;
  const nanoseconds part_;
  std::string_view separator_ = "\n";
  nanoseconds now_{};
  std::string_view text_;
  tenants tenants_;
  std::size_t tracks_ = 0;
  std::size_t arrows_ = 0;
  std::unordered_map<const device_state*, std::size_t> processes_;
  std::unordered_map<timeline*, lane> lanes_;
  std::map<counter_key, counter> counters_;
};

} // namespace

void write_chrome_trace(output_file& to, const recorder& recording, std::size_t position) {
  nanoseconds length{};
  recording.read(position, [&](const recorder::entry& next) { length = next.at; });
  chrome_trace trace{to, length};
  recording.read(position, [&](const recorder::entry& next) { trace.add(next); });
  trace.finish(recording.is_whole(position));
}

} // namespace troupe::detail
