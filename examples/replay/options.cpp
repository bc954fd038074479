#include "examples/replay/options.hpp"

#include "examples/common/failure.hpp"
#include "troupe/error.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <string_view>

namespace replay {
namespace {

using namespace common;

constexpr const char* summary =
    "Replays an allocation log in RMM's format and tells how much memory it needs.";
constexpr const char* footer =
    "Exit codes: 0 success, 1 out of memory, 2 bad input, 3 failed verification or device.\n"
    "Other settings come from the TROUPE_* environment variables.";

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
  if (app.count("--limit") > 0) {
    chosen.settings.limit =
        setting_from("--limit: ", [&] { return troupe::memory_size::parse(limit); });
    chosen.settings.limits.clear(); // One of these would take the flag's place on its device.
  }
  return chosen;
}

} // namespace replay
