// troupe-script: drives the runtime from a Lua script. See docs/script.md.

#include "examples/script/binding/function.hpp"
#include "examples/script/host.hpp"

#include <getopt.h>

#include <array>
#include <cstdio>

namespace script {
namespace {

constexpr const char* usage = R"(Runs a Lua 5.4 script that drives troupe. See docs/script.md.

Usage: troupe-script [OPTIONS] FILE [ARGUMENTS]

  FILE          The script, or - for standard input. What follows is the script's
  --device D    What troupe.device() opens, such as cpu or cuda:0
  --limit SIZE  The most memory to reserve on each device, such as 512MiB or 80%
  -h, --help    Print this

Flags win over the TROUPE_* environment variables, and those over troupe.configure.
Exit codes: 0 success, 1 the script failed, 2 bad usage.
)";

template <class Setting>
Setting parse_flag(const std::string& name, const char* value) {
  try {
    return Setting::parse(value);
  } catch (const troupe::error& objection) {
    refuse(name + ": " + objection.what());
  }
}

exit_code run_program(std::span<char* const> words) {
  constexpr std::array options{option{"device", required_argument, nullptr, 'd'},
                               option{"limit", required_argument, nullptr, 'l'},
                               option{"help", no_argument, nullptr, 'h'}, option{}};
  const auto next_flag = [&] { // The + stops it at the file.
    return getopt_long(static_cast<int>(words.size()), words.data(), "+h", options.data(), nullptr);
  };

  flags given;
  for (int flag = next_flag(); flag != -1; flag = next_flag()) {
    switch (flag) {
    case 'd':
      given.device = parse_flag<troupe::place>("--device", optarg);
      break;
    case 'l':
      given.limit = parse_flag<troupe::memory_size>("--limit", optarg);
      break;
    case 'h':
      std::fputs(usage, stdout);
      return success;
    default: // It has printed the cause.
      refuse("see --help");
    }
  }

  const std::span command = words.subspan(static_cast<std::size_t>(optind));
  if (command.empty())
    refuse("name a script; see --help");
  return host{given}.run(command);
}

} // namespace
} // namespace script

int main(int argc, char** argv) {
  try {
    return script::run_program({argv, static_cast<std::size_t>(argc)});
  } catch (const troupe::error& why) {
    script::complain(why.what());
    return script::bad_usage;
  } catch (const std::exception& why) {
    script::complain(why.what());
    return script::script_failed;
  }
}
