#include "benchmarks/compare/harness.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

namespace contest {

int run(int count, char** words, const cases& known) try {
  if (count < 3)
    throw std::invalid_argument{"usage: CASE MILLISECONDS [TRACE...]; scripts/bench runs this"};

  // glibc leaves the atomics out of its locks until a process has had a second thread.
  std::thread{[] {}}.join();

  settings given{std::chrono::milliseconds{std::stoi(words[2])}, {}};
  replay::progress silent;
  for (int index = 3; index < count; ++index)
    if (given.traces.emplace_back(replay::load_trace(words[index], silent)).peak_live_bytes == 0)
      throw std::invalid_argument{std::string{words[index]} + " allocates nothing"};
  if (const auto found = known.find(words[1]); found != known.end())
    for (const auto& [name, figure] : found->second(given))
      fmt::print("{} {}\n", name, figure);
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "{}: {}\n", words[0], failure.what());
  return 1;
}

std::vector<step> churn_steps(std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::uniform_real_distribution<double> exponent{8, 22};
  std::vector<step> steps(std::size_t{1} << 16U);
  for (step& each : steps)
    each = {static_cast<std::uint32_t>(random() % live_blocks),
            static_cast<std::uint32_t>(std::exp2(exponent(random)))};
  return steps;
}

double ns_per_pass(clock::duration length, const std::function<void()>& pass) {
  return ns_per_part(length, pass, [] {});
}

double ns_per_part(clock::duration length, const std::function<void()>& timed,
                   const std::function<void()>& untimed) {
  timed();
  untimed();
  clock::duration spent{};
  int calls = 0;
  for (const auto end = clock::now() + length; calls == 0 || clock::now() < end; ++calls) {
    const auto start = clock::now();
    timed();
    spent += clock::now() - start;
    untimed();
  }
  return nanoseconds(spent) / calls;
}

void on_two_threads(const std::function<void(std::size_t)>& work) {
  const std::jthread other{work, 1};
  work(0);
}

double percentile(std::vector<clock::duration> samples, double share) {
  const auto at =
      samples.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, at);
  return nanoseconds(*at);
}

void check(cudaError_t result) {
  if (result == cudaErrorMemoryAllocation)
    throw does_not_fit{};
  if (result != cudaSuccess)
    throw std::runtime_error{cudaGetErrorName(result)};
}

cudaStream_t make_native_stream() {
  cudaStream_t made = nullptr;
  check(cudaSetDevice(0));
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return made;
}

} // namespace contest
