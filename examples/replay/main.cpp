// troupe-replay: runs an allocation log and tells how much memory it needs. See docs/replay.md.

#include "examples/common/failure.hpp"
#include "examples/replay/options.hpp"
#include "examples/replay/player.hpp"
#include "examples/replay/progress.hpp"
#include "examples/replay/report.hpp"
#include "examples/replay/trace.hpp"
#include "troupe/troupe.hpp"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <new>

namespace replay {
namespace {

using namespace common;

void describe_log(const trace& log, report& result) {
  result.streams = log.streams;
  result.peak_live_bytes = log.peak_live_bytes;
  result.skipped_failures = log.skipped_failures;
  result.leaked_blocks = log.leaks.size();
  for (const event& leak : log.leaks)
    result.leaked_bytes += leak.bytes;
}

void describe_replay(const player& replayed, const troupe::device& device, report& result) {
  const troupe::device_stats stats = device.stats();
  result.device = to_string(device.place());
  result.limit_bytes = stats.limit_bytes;
  result.peak_reserved_bytes = stats.peak_reserved_bytes;
  result.driver_calls = stats.driver_calls;
  result.events = replayed.played();
  if (result.events > 0)
    result.ns_per_op =
        static_cast<double>(replayed.elapsed().count()) / static_cast<double>(result.events);
}

/// Fills `result` as it goes, so that a run that throws keeps what it had found.
void run(const options& chosen, report& result) {
  // The device comes first: a wrong name should not cost the time to read a long log.
  const troupe::runtime runtime{chosen.settings};
  const troupe::device device = runtime.device();

  progress meter =
      isatty(STDERR_FILENO) == 1 ? progress{std::cerr, std::chrono::milliseconds{250}} : progress{};
  const trace log = load_trace(chosen.file, meter);
  describe_log(log, result);

  player replayer{log, device, chosen.verify};
  try {
    replayer.play(meter);
    result.verified = chosen.verify;
  } catch (const failure& why) {
    result.error = why;
  }
  describe_replay(replayer, device, result);
}

exit_code exit_code_for(const troupe::error& why) {
  if (why.code() == troupe::errc::invalid_argument || why.code() == troupe::errc::no_such_device)
    return exit_code::bad_input;
  return why.code() == troupe::errc::out_of_memory ? exit_code::out_of_memory : exit_code::fault;
}

exit_code print(const report& result, bool json) {
  if (result.error)
    std::cerr << to_error_text(result);
  if (json)
    std::cout << to_json(result);
  else if (!result.error)
    std::cout << to_text(result);

  if (!std::cout.flush()) {
    std::cerr << "troupe-replay: cannot write the report\n";
    return exit_code::fault;
  }
  return result.error ? result.error->code() : exit_code::success;
}

exit_code run_program(std::span<char* const> arguments) {
  report result;
  try {
    const std::optional<options> chosen = parse_options(arguments);
    if (!chosen)
      return exit_code::success;
    run(*chosen, result);
  } catch (const failure& why) {
    result.error = why;
  } catch (const troupe::error& why) {
    result.error.emplace(exit_code_for(why), 0, why.what());
  } catch (const std::bad_alloc&) {
    result.error.emplace(exit_code::out_of_memory, 0, "out of host memory");
  } catch (const std::exception& why) {
    result.error.emplace(exit_code::fault, 0, why.what());
  }
  return print(result, asks_for_json(arguments));
}

} // namespace
} // namespace replay

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false); // Otherwise `std::cin` takes a read error for the end.
  return static_cast<int>(replay::run_program({argv, static_cast<std::size_t>(argc)}));
}
