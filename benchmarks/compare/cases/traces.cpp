#include "benchmarks/compare/cases/traces.hpp"

#include "benchmarks/compare/workloads.hpp"

#include <algorithm>

namespace contest {
namespace {

constexpr std::size_t page_bytes = 2 * mib;

std::size_t pages_for(std::size_t bytes) {
  return (bytes + page_bytes - 1) / page_bytes;
}

double over_live(std::size_t bytes, const replay::trace& log) {
  require(bytes >= log.peak_live_bytes, "less was reserved than was live");
  return static_cast<double>(bytes) / static_cast<double>(log.peak_live_bytes);
}

/// What an allocator held before and after the last of its passes over a log.
struct outcome {
  holdings before;
  holdings after;
  cost last_pass{};
  double messages = 0; ///< In all the passes.
};

outcome play(opener open, const replay::trace& log, int passes, dealing dealt = {},
             std::size_t device_bytes = 0) {
  any_allocator from = open(device_bytes);
  trace_player player{from, log, dealt};
  outcome seen;
  for (int pass = 0; pass < passes; ++pass) {
    seen.before = from.held();
    seen.last_pass = cost_once([&] { player.play(); });
    seen.after = from.held();
    seen.messages += seen.last_pass.messages;
  }
  return seen;
}

figures one_stream(opener open, const replay::trace& log) {
  const outcome seen = play(open, log, 2);
  return figures{{"reserved", over_live(seen.after.peak_bytes, log)}} +
         memory_calls("second_pass_calls", seen.before, seen.after);
}

figures four_streams(opener open, const replay::trace& log) {
  return {{"four_streams_reserved", over_live(play(open, log, 2, {4}).after.peak_bytes, log)}};
}

figures eight_streams(opener open, const replay::trace& log) {
  const outcome seen = play(open, log, 2, {.streams = 8, .turn = 100});
  const auto allocations =
      2 * std::ranges::count(log.events, replay::action::allocate, &replay::event::what);
  return figures{{"eight_streams_reserved", over_live(seen.after.peak_bytes, log)}} +
         if_sent("eight_streams_messages", seen.messages / static_cast<double>(allocations));
}

/// The second pass, on a device of 1.3 times the live bytes.
figures warm_pass(opener open, const replay::trace& log) {
  const outcome seen = play(open, log, 2, {.streams = 4, .turn = 200},
                            pages_for(log.peak_live_bytes * 13 / 10) * page_bytes);
  return timed_in_us("warm_pass", seen.last_pass) +
         if_counted("warm_pass_mappings", seen.last_pass.mappings) +
         memory_calls("warm_pass_memory_calls", seen.before, seen.after);
}

/// For three passes, by bisection over whole pages. The calls are those of the third.
figures smallest_device(opener open, const replay::trace& log) {
  const free_of_charge counts_only;
  outcome best = play(open, log, 3);
  std::size_t enough = pages_for(best.after.peak_bytes);
  for (std::size_t too_few = pages_for(log.peak_live_bytes) - 1; too_few + 1 < enough;) {
    const std::size_t pages = (too_few + enough) / 2;
    try {
      // GCC would build the result in `best` itself, and a throw would then spoil that.
      const outcome fitted = play(open, log, 3, {}, pages * page_bytes);
      best = fitted;
      enough = pages;
    } catch (const does_not_fit&) {
      too_few = pages;
    }
  }
  return figures{{"smallest_device", over_live(enough * page_bytes, log)}} +
         memory_calls("smallest_device_calls", best.before, best.after);
}

figures equal_sizes(opener open, const replay::trace& log) {
  return {{"equal_sizes_reserved", over_live(play(open, log, 1).after.peak_bytes, log)}};
}

using measure = figures (*)(opener, const replay::trace&);

/// Names each figure FIGURE:LOG.
figures for_each_log(const settings& given, const logs& all, opener open, measure one) {
  figures named;
  for (const auto& log : all)
    for (const auto& [name, figure] : if_it_fits(given, [&] { return one(open, log.second); }))
      named[name + ':' + log.first] = figure;
  return named;
}

} // namespace

cases trace_memory_cases(opener open) {
  const auto on_given_logs = [=](measure one) -> test_case {
    return {[=](const settings& given) { return for_each_log(given, given.traces(), open, one); },
            rounds::one};
  };
  const auto on_generated_logs = [=](const settings& given) {
    return for_each_log(given, equal_size_logs(), open, equal_sizes);
  };
  return {{"memory", on_given_logs(one_stream)},
          {"four_streams_memory", on_given_logs(four_streams)},
          {"eight_streams", on_given_logs(eight_streams)},
          {"warm_pass", on_given_logs(warm_pass)},
          {"smallest_device", on_given_logs(smallest_device)},
          {"equal_sizes", {on_generated_logs, rounds::one}}};
}

} // namespace contest
