// Times troupe's allocator against CUB's on one sequence of frees and allocations.

#include "benchmarks/contenders.hpp"
#include "benchmarks/summary.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace troupe::churn {
namespace {

constexpr const char* usage = R"(usage: troupe-churn [Google Benchmark options]

Keeps 64 blocks live. Each step frees a random one and allocates from 256 B to 4 MiB, log-uniformly.
It runs over a stand-in for the CUDA runtime whose calls cost nothing. To use a GPU instead:

  LD_PRELOAD=/usr/local/cuda/lib64/libcudart.so troupe-churn

)";

/// Too many for a branch predictor to learn.
constexpr std::size_t step_count = std::size_t{1} << 16U;

struct step {
  std::uint32_t slot;
  std::uint32_t bytes;
};

/// The same on every run. The first steps fill the slots.
std::vector<step> make_steps() {
  std::mt19937_64 random{1};
  std::uniform_real_distribution<double> exponent{8, 22};
  std::vector<step> steps;
  for (std::size_t i = 0; i < step_count; ++i) {
    const std::size_t slot = i < live_blocks ? i : random() % live_blocks;
    steps.push_back({static_cast<std::uint32_t>(slot),
                     static_cast<std::uint32_t>(std::exp2(exponent(random)))});
  }
  return steps;
}

/// Warms `contender` up with one pass, and registers a benchmark that goes on round the steps.
/// It counts wall time, so that work which is left to other threads is not free.
template <class Contender>
void enter(const char* name, Contender& contender, const std::vector<step>& steps) {
  for (const step next : steps)
    contender.replace(next.slot, next.bytes);
  auto run = [&contender, &steps, done = std::size_t{0}](benchmark::State& state) mutable {
    for ([[maybe_unused]] const auto iteration : state) {
      const step next = steps[done++ % step_count];
      contender.replace(next.slot, next.bytes);
    }
  };
  benchmark::RegisterBenchmark(name, std::move(run))->UseRealTime();
}

void compare() {
  // glibc leaves the atomics out of its locks until a process has had a second thread.
  std::thread{[] {}}.join();

  benchmark::AddCustomContext("device", runtime{}.device("cuda:0").properties().name);
  const std::vector<step> steps = make_steps();
  cub_contender cub;
  troupe_contender with_shortcut{{}};
  troupe_contender without_shortcut{{.shortcut = false}};
  enter(cub_name, cub, steps);
  enter(troupe_name, with_shortcut, steps);
  enter(messages_name, without_shortcut, steps);

  summary reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
}

void print_help() {
  std::cout << usage << std::flush;
  benchmark::PrintDefaultHelp();
}

} // namespace
} // namespace troupe::churn

int main(int argc, char** argv) {
  // A machine's speed drifts, so the repetitions are shuffled together. Later options win.
  std::vector<std::string> options{argv[0], "--benchmark_repetitions=9", "--benchmark_min_time=0.2",
                                   "--benchmark_enable_random_interleaving=true",
                                   "--benchmark_display_aggregates_only=true"};
  options.insert(options.end(), argv + 1, argv + argc);
  std::vector<char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), [](std::string& it) { return it.data(); });
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data(), troupe::churn::print_help);
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data()))
    return 2;

  try {
    troupe::churn::compare();
  } catch (const std::exception& failure) {
    std::cerr << "troupe-churn: " << failure.what() << '\n';
    return 1;
  }
  benchmark::Shutdown();
}
