// The share of a server's bytes that fast memory serves, under a memory_plan and under the
// knapsack.

#include "benchmarks/fast_share/knapsack.hpp"
#include "benchmarks/fast_share/requests.hpp"
#include "troupe/troupe.hpp"

#include <spdlog/fmt/fmt.h>

#include <filesystem>
#include <iostream>

namespace fast_share {
namespace {

/// Through the public API, from a cold start. The planner finishes between requests.
troupe::plan_stats play(const std::vector<request>& requests, std::size_t capacity) {
  const troupe::runtime rt;
  const troupe::stream work = rt.device("cpu").make_stream();
  work.set_fast_memory(capacity).get();
  const troupe::memory_plan plan = work.device().make_memory_plan();
  for (const request& each : requests) {
    troupe::planned_run run = plan.begin_run(work);
    std::vector<troupe::buffer> tensors(each.sizes.size());
    for (const auto [tensor, frees] : each.steps)
      tensors[tensor] = frees ? troupe::buffer{} : run.allocate(each.sizes[tensor]);
    run.end();
    plan.sync().get();
  }
  return plan.stats();
}

void compare(const std::filesystem::path& file) {
  replay::progress silent;
  const std::vector<request> requests = requests_of(replay::load_trace(file, silent));
  if (requests.size() < 2)
    throw std::runtime_error{file.string() + " does not fall into separate requests"};
  const std::span all{requests};

  for (const std::size_t mib : {16U, 64U}) {
    const troupe::plan_stats ours = play(requests, mib << 20);
    const auto percent = [&](std::uint64_t bytes) {
      return 100 * static_cast<double>(bytes) / static_cast<double>(ours.requested_bytes);
    };
    fmt::print("{:<20} {:>8} {:>4} {:>8.1f}% {:>7} {:>8.1f}% {:>14.1f}%\n", file.stem().string(),
               requests.size(), mib, percent(ours.fast_bytes), ours.layouts,
               percent(knapsack_fast_bytes(all.first(1), all.subspan(1), mib << 20)),
               percent(knapsack_fast_bytes(all, all, mib << 20)));
  }
}

} // namespace
} // namespace fast_share

int main(int argc, char** argv) try {
  if (argc < 2 || argv[1][0] == '-') {
    std::cerr << "Usage: troupe-fast-share TRACE...\nEach is a server's log in RMM's format.\n";
    return 2;
  }
  fmt::print("{:<20} {:>8} {:>4} {:>9} {:>7} {:>9} {:>15}\n", "trace", "requests", "MiB", "troupe",
             "layouts", "knapsack", "with hindsight");
  for (const char* file : std::span{argv + 1, argv + argc})
    fast_share::compare(file);
} catch (const std::exception& why) {
  std::cerr << "troupe-fast-share: " << why.what() << '\n';
  return 1;
}
