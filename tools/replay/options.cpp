#include "tools/replay/options.hpp"

#include "tools/output/failure.hpp"
#include "troupe/error.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <string_view>

namespace replay {
namespace {

using namespace tools;

constexpr const char* summary =
    "Replays an allocation log in RMM's format and tells how much memory it needs.";
constexpr const char* footer =
    "Exit codes: 0 success, 1 out of memory, 2 bad input, 3 failed verification or device.\n"
    "Other settings come from the TROUPE_* environment variables.";

/// Pages that nothing touches cost the host nothing, so it can stand in for a far larger device.
constexpr std::size_t any_size = std::size_t{1} << 40;

/// Blames troupe's objection to a setting on the place that the setting came from.
template <class Parse>
auto setting_from(const std::string& source, Parse parse) {
  try {
    return parse();
  } catch (const troupe::error& objection) {
    reject(0, source + objection.what());
  }
}

} // namespace

void set_limit(troupe::config& settings, troupe::memory_size limit) {
  settings.limit = limit;
  settings.limits.clear(); // One of these would take its place on its device.
}

bool asks_for_json(std::span<char* const> arguments) {
  return std::ranges::find(arguments, std::string_view{"--json"}) != arguments.end();
}

std::optional<options> parse_options(std::span<char* const> arguments) {
  options chosen;
  std::string device;
  std::string limit;

  CLI::App app{summary, "troupe-replay"};
  app.footer(footer);
  app.add_option("FILE", chosen.file, "The log, or - for standard input")
      ->type_name("")
      ->required();
  app.add_option("--device", device, "cpu, cuda or cuda:N (default: TROUPE_DEVICE, else cpu)")
      ->type_name("D");
  app.add_option("--limit", limit, "The most memory to reserve, such as 512MiB, 1.5GB or 80%")
      ->type_name("SIZE");
  app.add_flag("--find-limit", chosen.find_limit,
               "Search for the smallest limit that fits three passes, up to --limit");
  app.add_option("--plot", chosen.plot, "Draw live, reserved and pending bytes; - prints the SVG")
      ->type_name("FILE.svg");
  app.add_flag("--verify", chosen.verify,
               "Write a pattern to each block; check it before the free");
  app.add_flag("--json")
      ->description("Print one JSON object, also on failure")
      ->disable_flag_override();

  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return std::nullopt;
  } catch (const CLI::ParseError& mistake) {
    reject(0, std::string{mistake.what()} + "; see --help");
  }

  chosen.settings = setting_from("", [] { return troupe::config::from_env(); });
  if (app.count("--device") > 0)
    chosen.settings.device =
        setting_from("--device: ", [&] { return to_string(troupe::place::parse(device)); });
  if (app.count("--limit") > 0)
    set_limit(chosen.settings,
              setting_from("--limit: ", [&] { return troupe::memory_size::parse(limit); }));
  else if (chosen.find_limit && !chosen.verify &&
           chosen.settings.limit.bytes_of(any_size) == any_size)
    chosen.settings.limits.try_emplace("cpu", any_size);
  return chosen;
}

} // namespace replay
