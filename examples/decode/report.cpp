#include "examples/decode/report.hpp"

#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace decode {
namespace {

constexpr const char* erase_line = "\r\033[K";

void report_causes(const std::vector<troupe::eviction_info>& evictions) {
  constexpr std::size_t most_shown = 8;
  std::map<std::string, std::size_t> bytes_by_cause;
  for (const troupe::eviction_info& each : evictions)
    bytes_by_cause[fmt::format("of {}, for {}", each.region, each.forced_by)] += each.bytes;
  std::multimap<std::size_t, std::string, std::greater<>> causes;
  for (const auto& [cause, bytes] : bytes_by_cause)
    causes.emplace(bytes, cause);

  fmt::print(stderr, "\nThe largest causes of the last {} evictions:\n", evictions.size());
  auto cause = causes.begin();
  for (std::size_t shown = 0; shown < most_shown && cause != causes.end(); ++shown, ++cause)
    fmt::print(stderr, "{:>12} {}\n", troupe::format_bytes(cause->first), cause->second);
}

} // namespace

progress_bar::progress_bar(std::size_t tokens) noexcept
    : shown_(isatty(STDERR_FILENO) != 0), total_(tokens) {}

void progress_bar::advance(std::size_t tokens) {
  done_ += tokens;
  if (shown_ && done_ < total_)
    fmt::print(stderr, "\r[{:<40}] {} of {} tokens", std::string(40 * done_ / total_, '#'), done_,
               total_);
}

void progress_bar::print_above(const std::string& line) const {
  if (shown_)
    fmt::print(stderr, "{}", erase_line);
  fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0)
    throw std::system_error{errno, std::generic_category(), "cannot write the answers"};
}

void report_paging(const troupe::device& device, const engine_map& engines,
                   const tenant_map& tenants) {
  using troupe::format_bytes;
  constexpr const char* row = "{:<12}{:>7}{:>12}{:>13}{:>13}{:>13}{:>9}{:>11}\n";
  fmt::print(stderr, "\n");
  fmt::print(stderr, row, "Model", "steps", "mean batch", "weights", "loaded", "evicted", "saved",
             "evictions");
  for (const auto& [name, runner] : engines) {
    const troupe::region_stats paged = runner.pass.gpt.weights.stats();
    const double batch = static_cast<double>(runner.chunks) /
                         static_cast<double>(std::max<std::size_t>(runner.steps, 1));
    fmt::print(stderr, row, name, runner.steps, fmt::format("{:.1f}", batch),
               format_bytes(paged.bytes), format_bytes(paged.loaded_bytes),
               format_bytes(paged.evicted_bytes), format_bytes(paged.saved_bytes), paged.evictions);
  }
  if (const auto evictions = device.evictions(); !evictions.empty())
    report_causes(evictions);

  constexpr const char* peak = "{:<19}{:>12}{:>13}\n";
  fmt::print(stderr, "\n");
  fmt::print(stderr, peak, "Memory in bytes", "peak", "limit");
  for (const auto& [name, tenant] : tenants)
    fmt::print(stderr, peak, "tenant " + name, tenant.stats().peak_used_bytes,
               tenant.stats().limit_bytes);
  fmt::print(stderr, peak, "device", device.stats().peak_reserved_bytes,
             device.stats().limit_bytes);
}

} // namespace decode
