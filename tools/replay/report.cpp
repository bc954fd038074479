#include "tools/replay/report.hpp"

#include "troupe/memory_size.hpp"

#include <nlohmann/json.hpp>
#include <spdlog/fmt/fmt.h>

#include <cmath>

namespace replay {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

/// As --limit takes it, with nothing rounded away.
std::string exactly(std::size_t bytes) {
  constexpr std::size_t mib = std::size_t{1} << 20;
  return bytes % mib == 0 ? fmt::format("{}MiB", bytes / mib) : std::to_string(bytes);
}

} // namespace

std::string to_json(const report& result) {
  nlohmann::ordered_json object;
  object["ok"] = !result.error;
  object["events"] = result.events;
  object["peak_live_bytes"] = result.peak_live_bytes;
  object["peak_reserved_bytes"] = result.peak_reserved_bytes;
  object["driver_calls"] = result.driver_calls;
  object["ns_per_op"] = std::round(result.ns_per_op * 10) / 10;
  object["device"] = result.device;
  object["limit_bytes"] = result.limit_bytes;
  object["streams"] = result.streams;
  object["verified"] = result.verified;
  object["in_step"] = result.in_step;
  object["skipped_failures"] = result.skipped_failures;
  object["leaked_blocks"] = result.leaked_blocks;
  object["leaked_bytes"] = result.leaked_bytes;
  if (result.search && !result.error) {
    object["smallest_limit_bytes"] = result.search->limit_bytes;
    object["trials"] = result.search->trials;
    object["exhaustive"] = result.search->exhaustive;
    object["last_pass_driver_calls"] = result.last_pass_driver_calls;
  }
  if (result.error)
    object["error"] = result.error->what();
  if (result.error && result.error->line() != 0)
    object["line"] = result.error->line();
  return object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

std::string to_text(const report& result) {
  using troupe::format_bytes;
  std::string text = fmt::format("Replayed {} from {} on {}.\n", counted(result.events, "event"),
                                 counted(result.streams, "stream"), result.device);
  const auto add = [&text](std::string_view label, const std::string& value) {
    text += fmt::format("  {:<15}{}\n", label, value);
  };

  std::string reserved = format_bytes(result.peak_reserved_bytes);
  if (result.peak_live_bytes > 0)
    reserved +=
        fmt::format(" ({:.3f} x peak live)", static_cast<double>(result.peak_reserved_bytes) /
                                                 static_cast<double>(result.peak_live_bytes));
  add("peak live", format_bytes(result.peak_live_bytes));
  add("peak reserved", reserved);
  add("limit", format_bytes(result.limit_bytes));
  add("driver calls", std::to_string(result.driver_calls));
  add("time", fmt::format("{:.0f} ns per event", result.ns_per_op));
  if (result.verified)
    add("verified", "every block kept its pattern, and none overlapped");
  if (result.in_step)
    add("in step", "it ran out at first, and fitted when each free waited for its stream");
  if (result.skipped_failures > 0)
    add("skipped", counted(result.skipped_failures, "failed allocation"));
  if (result.leaked_blocks > 0)
    add("never freed", fmt::format("{}, {}", counted(result.leaked_blocks, "block"),
                                   format_bytes(result.leaked_bytes)));
  if (result.search) {
    text += fmt::format(
        "The smallest limit {} is {}, after {}: --limit {}\n",
        result.search->exhaustive ? "that fits" : "found", format_bytes(result.search->limit_bytes),
        counted(result.search->trials, "trial"), exactly(result.search->limit_bytes));
    text += fmt::format("It holds for {} passes over the log. Remapping costs the last one {}.\n",
                        trial_passes, counted(result.last_pass_driver_calls, "driver call"));
  }
  return text;
}

std::string to_error_text(const report& result) {
  std::string text = fmt::format("troupe-replay: {}\n", result.error->what());
  if (result.error->code() == tools::exit_code::out_of_memory && !result.device.empty())
    text += fmt::format("The log has {} live at its peak, and the limit on {} is {}.\n",
                        troupe::format_bytes(result.peak_live_bytes), result.device,
                        troupe::format_bytes(result.limit_bytes));
  if (result.passes > 1)
    text += fmt::format("That was in pass {} of {} over the log.\n", result.passes, trial_passes);
  return text;
}

} // namespace replay
