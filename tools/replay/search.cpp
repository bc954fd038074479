#include "tools/replay/search.hpp"

#include <algorithm>
#include <set>

namespace replay {
namespace {

constexpr std::size_t page_bytes = std::size_t{2} << 20;
constexpr std::size_t small_steps = 32;
constexpr std::size_t small_step_bytes = page_bytes / small_steps;

/// The candidates are numbered from 1.
std::size_t bytes_of(std::size_t candidate) {
  return candidate <= small_steps ? candidate * small_step_bytes
                                  : (candidate - small_steps + 1) * page_bytes;
}

std::size_t first_that_holds(std::size_t bytes) {
  if (bytes > page_bytes)
    return small_steps + (bytes - 1) / page_bytes;
  return bytes == 0 ? 1 : (bytes - 1) / small_step_bytes + 1;
}

} // namespace

finding find_limit(std::size_t floor_bytes, std::size_t ceiling_bytes, std::size_t spare_trials,
                   const std::function<bool(std::size_t limit_bytes)>& fits) {
  if (floor_bytes > ceiling_bytes)
    return {.limit_bytes = ceiling_bytes, .exhaustive = true};

  const std::size_t lowest = first_that_holds(floor_bytes);
  const std::size_t highest = first_that_holds(ceiling_bytes);
  const auto limit_of = [&](std::size_t each) { return std::min(bytes_of(each), ceiling_bytes); };
  std::set<std::size_t> tried;
  std::size_t best = highest + 1;
  const auto attempt = [&](std::size_t each) {
    tried.insert(each);
    if (fits(limit_of(each)))
      best = each;
    return best == each;
  };

  // The answer is usually near the floor, so strides grow from there until one fits, then halve.
  std::size_t failed = lowest - 1;
  for (std::size_t stride = 1; failed + 1 < best; stride *= 2) {
    const std::size_t next =
        best > highest ? std::min(failed + stride, highest) : failed + (best - failed) / 2;
    if (!attempt(next))
      failed = next;
  }

  std::size_t next = best - 1;
  for (const std::size_t most_trials = tried.size() + spare_trials; next >= lowest; --next) {
    if (tried.contains(next))
      continue;
    if (tried.size() == most_trials)
      break;
    attempt(next);
  }
  return {.limit_bytes = limit_of(best), .trials = tried.size(), .exhaustive = next < lowest};
}

} // namespace replay
