// How much of each set of buffers in a folder `pack` places, and how soon. See docs/plan.md.

#include "tools/plan/buffers.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iostream>
#include <set>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;
using seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds time_limit{1500};

// The target.
constexpr seconds most_time{2};
constexpr double least_share = 0.97;
constexpr double least_mean_share = 0.985;

/// From a name such as A.1048576.csv, or 0.
std::size_t capacity_of(const fs::path& file) {
  const std::string digits = file.stem().extension().string();
  if (file.extension() != ".csv" || digits.size() < 2 || digits.size() > 20 ||
      digits.find_first_not_of("0123456789", 1) != std::string::npos)
    return 0;
  return std::stoull(digits.substr(1));
}

/// Compares every pair, and so shares no idea with the packer.
void check(const plan::buffers& set, const plan::offsets& placed, std::size_t capacity) {
  for (std::size_t a = 0; a < placed.size(); ++a) {
    if (!placed[a])
      continue;
    const troupe::packing_item& one = set.items[a];
    if (one.bytes > capacity || *placed[a] > capacity - one.bytes)
      throw std::logic_error{fmt::format("buffer {} ends past the capacity", set.ids[a])};
    for (std::size_t b = 0; b < a; ++b) {
      const troupe::packing_item& other = set.items[b];
      if (placed[b] && std::max(one.lower, other.lower) < std::min(one.upper, other.upper) &&
          std::max(*placed[a], *placed[b]) <
              std::min(*placed[a] + one.bytes, *placed[b] + other.bytes))
        throw std::logic_error{fmt::format("buffers {} and {} overlap", set.ids[a], set.ids[b])};
    }
  }
}

struct score {
  double share;
  seconds taken;
};

score measure(const fs::path& file) try {
  const plan::buffers set = plan::load_buffers(file);
  const std::size_t capacity = capacity_of(file);
  const auto start = std::chrono::steady_clock::now();
  const plan::offsets placed = troupe::pack(set.items, capacity, {.time_limit = time_limit});
  const seconds taken = std::chrono::steady_clock::now() - start;
  check(set, placed, capacity);

  const plan::tally sum{set.items, placed};
  fmt::print("{:<12} {:>8} {:>12} {:>8} {:>8.3f}\n", file.stem().stem().string(), sum.count,
             capacity, plan::share(sum.placed_bytes, sum.bytes), taken.count());
  return {sum.bytes == 0 ? 1
                         : static_cast<double>(sum.placed_bytes) / static_cast<double>(sum.bytes),
          taken};
} catch (const std::exception& why) {
  throw std::runtime_error{fmt::format("{}: {}", file.string(), why.what())};
}

bool meets_target(const fs::path& folder) {
  std::set<fs::path> files;
  for (const fs::directory_entry& file : fs::directory_iterator{folder})
    if (capacity_of(file) != 0)
      files.insert(file);
  if (files.empty())
    throw std::runtime_error{folder.string() + " has no file named NAME.CAPACITY.csv"};

  fmt::print("{:<12} {:>8} {:>12} {:>8} {:>8}\n", "set", "buffers", "capacity", "placed",
             "seconds");
  score worst{1, {}};
  double mean = 0;
  for (const fs::path& file : files) {
    const auto [share, taken] = measure(file);
    worst = {std::min(worst.share, share), std::max(worst.taken, taken)};
    mean += share;
  }
  mean /= static_cast<double>(files.size());
  const bool met =
      worst.share >= least_share && mean >= least_mean_share && worst.taken <= most_time;
  fmt::print("\nNo overlaps. Least {}, mean {}, longest {:.3f} s.\n", plan::share(worst.share, 1),
             plan::share(mean, 1), worst.taken.count());
  fmt::print("The target of {:g}%, {:g}% and {:g} s is {}.\n", 100 * least_share,
             100 * least_mean_share, most_time.count(), met ? "met" : "missed");
  return met;
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr
        << "Usage: troupe-packing DIR\nPacks each NAME.CAPACITY.csv of id,lower,upper,size.\n";
    return 2;
  }
  return meets_target(argv[1]) ? 0 : 1;
} catch (const std::exception& why) {
  std::cerr << "troupe-packing: " << why.what() << '\n';
  return 2;
}
