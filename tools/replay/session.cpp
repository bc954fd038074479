#include "tools/replay/session.hpp"

#include "tools/replay/player.hpp"
#include "troupe/runtime.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

namespace replay {
namespace {

using namespace tools;

void describe_log(const trace& log, report& result) {
  result.streams = log.streams;
  result.peak_live_bytes = log.peak_live_bytes;
  result.skipped_failures = log.skipped_failures;
  result.leaked_blocks = log.leaks.size();
  for (const event& leak : log.leaks)
    result.leaked_bytes += leak.bytes;
}

/// On a runtime of its own, so that nothing is left of an earlier replay. Returns the driver calls
/// of its last pass.
std::uint64_t replay_once(const trace& log, const troupe::config& settings, const manner& how,
                          progress& meter, report& result) {
  const troupe::runtime runtime{settings};
  const troupe::device device = runtime.device();
  player replayer{log, device, how};
  result.error.reset();
  try {
    replayer.play(meter);
  } catch (const failure& why) {
    result.error = why;
  }

  const troupe::device_stats stats = device.stats();
  result.device = to_string(device.place());
  result.limit_bytes = stats.limit_bytes;
  result.peak_reserved_bytes = stats.peak_reserved_bytes;
  result.driver_calls = stats.driver_calls;
  result.passes = replayer.passes();
  result.verified = how.verify && !result.error;
  result.in_step = how.in_step;
  result.past = replayer.past();
  result.events = replayer.played();
  result.ns_per_op = static_cast<double>(replayer.elapsed().count()) /
                     static_cast<double>(std::max<std::size_t>(result.events, 1));
  return replayer.last_pass_calls();
}

bool ran_out(const report& result) {
  return result.error && result.error->code() == exit_code::out_of_memory;
}

std::size_t crossings(const trace& log) {
  return static_cast<std::size_t>(
      std::ranges::count(log.events, action::free_elsewhere, &event::what));
}

/// The trials keep in step, which makes them repeatable. Returns whether any of them fitted.
bool search(const trace& log, troupe::config settings, std::size_t ceiling_bytes, progress& meter,
            report& result) {
  // A long log gets fewer trials. Streams, and waits for them, count as many events.
  const std::size_t cost =
      trial_passes * (log.events.size() + 100 * crossings(log)) + 1000 * log.streams + 1;
  const std::size_t spare_trials = std::clamp<std::size_t>(20'000'000 / cost, 8, 256);
  std::map<std::size_t, std::uint64_t> calls_where_it_fits;
  const auto fits = [&](std::size_t bytes) {
    set_limit(settings, bytes);
    const std::string activity = "trying " + troupe::format_bytes(bytes);
    const manner how{.passes = trial_passes, .in_step = true, .activity = activity};
    report trial;
    const std::uint64_t calls = replay_once(log, settings, how, meter, trial);
    if (trial.error && !ran_out(trial))
      throw failure{*trial.error};
    if (!trial.error)
      calls_where_it_fits[bytes] = calls;
    return !trial.error;
  };
  result.search = find_limit(log.peak_live_bytes, ceiling_bytes, spare_trials, fits);
  if (calls_where_it_fits.empty())
    return false;
  result.last_pass_driver_calls = calls_where_it_fits.at(result.search->limit_bytes);
  return true;
}

} // namespace

void run_session(const options& chosen, report& result) {
  // The device comes first: a wrong name should not cost the time to read a long log.
  troupe::config settings = chosen.settings;
  troupe::config unrecorded = settings;
  unrecorded.recording.clear();
  const std::size_t ceiling_bytes = troupe::runtime{unrecorded}.device().stats().limit_bytes;

  progress meter =
      isatty(STDERR_FILENO) == 1 ? progress{std::cerr, std::chrono::milliseconds{250}} : progress{};
  const trace log = load_trace(chosen.file, meter);
  describe_log(log, result);

  manner how{.verify = chosen.verify, .keep_history = chosen.plot.has_value()};
  if (chosen.find_limit) {
    const bool found = search(log, unrecorded, ceiling_bytes, meter, result);
    set_limit(settings, result.search->limit_bytes);
    if (!found) { // One pass might fit, so the last trial is repeated to show where it fails.
      how.passes = trial_passes;
      how.in_step = true;
      result.last_pass_driver_calls = replay_once(log, settings, how, meter, result);
      return;
    }
  }
  replay_once(log, settings, how, meter, result);

  // Where blocks land depends on when others came back, so this may have been bad luck.
  if (ran_out(result) && log.peak_live_bytes <= result.limit_bytes &&
      (how.verify || crossings(log) > 0)) {
    how.in_step = true;
    replay_once(log, settings, how, meter, result);
  }
}

} // namespace replay
