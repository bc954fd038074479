#include "benchmarks/compare/workloads.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace contest {
namespace {

/// Keeps a log consistent as it is written.
class log_writer {
public:
  void allocate(std::size_t bytes) {
    live_.push_back({.bytes = bytes,
                     .slot = static_cast<std::uint32_t>(log_.slots++),
                     .what = replay::action::allocate});
    log_.events.push_back(live_.back());
    log_.peak_live_bytes = std::max(log_.peak_live_bytes, live_bytes_ += bytes);
  }

  /// `index` counts the live blocks, from the oldest.
  void free(std::size_t index) {
    log_.events.push_back(live_.at(index));
    log_.events.back().what = replay::action::free;
    live_bytes_ -= live_[index].bytes;
    live_.erase(live_.begin() + static_cast<std::ptrdiff_t>(index));
  }

  [[nodiscard]] std::size_t live() const { return live_.size(); }

  replay::trace finish() {
    log_.leaks = live_;
    log_.streams = 1;
    return log_;
  }

private:
  replay::trace log_;
  std::vector<replay::event> live_;
  std::size_t live_bytes_ = 0;
};

/// Fits in four units only if the fifth block takes the lower of two equal holes.
replay::trace one_tie(std::size_t unit) {
  log_writer log;
  for (int count = 0; count < 4; ++count)
    log.allocate(unit);
  log.free(0);
  log.free(1);
  log.allocate(unit);
  log.free(1);
  log.allocate(2 * unit);
  return log.finish();
}

/// The number of live blocks rises and falls, up to `most_live`. Frees are in a random order.
replay::trace waves(std::size_t unit, std::size_t most_live) {
  constexpr std::array<std::size_t, 8> multiples{1, 1, 1, 1, 1, 2, 3, 4};
  std::mt19937_64 random{unit + most_live};
  log_writer log;
  for (int wave = 0; wave < 100; ++wave) {
    for (const std::size_t high = 1 + random() % most_live; log.live() < high;)
      log.allocate(unit * multiples.at(random() % multiples.size()));
    for (const std::size_t low = random() % log.live(); log.live() > low;)
      log.free(random() % log.live());
  }
  return log.finish();
}

} // namespace

std::vector<step> churn_steps(std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::uniform_real_distribution<double> exponent{8, 22};
  std::vector<step> steps(std::size_t{1} << 16U);
  for (step& each : steps)
    each = {static_cast<std::uint32_t>(random() % live_blocks),
            static_cast<std::uint32_t>(std::exp2(exponent(random)))};
  return steps;
}

std::vector<std::size_t> transformer_weights(std::size_t bytes) {
  constexpr std::size_t row = std::size_t{5120} * 2;
  constexpr std::size_t attention = 5120 * row;
  constexpr std::size_t feed_forward = 13824 * row;
  constexpr std::array layer{attention,    attention,    attention, attention, feed_forward,
                             feed_forward, feed_forward, row,       row};
  std::vector<std::size_t> sizes{32000 * row}; // The embedding.
  for (std::size_t sum = sizes.back(); sum < bytes; sum += sizes.back())
    sizes.push_back(layer.at((sizes.size() - 1) % layer.size()));
  return sizes;
}

logs equal_size_logs() {
  logs all{{"one_tie", one_tie(60 * mib)}};
  for (const std::size_t unit_mib : {3U, 20U, 96U})
    for (const std::size_t most_live : {12U, 100U})
      all[std::to_string(most_live) + "_of_" + std::to_string(unit_mib) + "MiB"] =
          waves(unit_mib * mib, most_live);
  return all;
}

} // namespace contest
