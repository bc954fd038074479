#include "benchmarks/fast_share/knapsack.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

namespace fast_share {
namespace {

/// Which vacant block a tensor takes. A new one is made if none will do.
enum class reuse { last_freed, nearest_size, same_size };

/// The block of each tensor. An engine fixes this once, for its graph.
std::vector<std::size_t> assign_blocks(const request& first, reuse rule) {
  std::vector<std::size_t> block_of(first.sizes.size());
  std::vector<std::size_t> block_sizes;
  std::vector<std::size_t> vacant; // The last freed first.
  for (const auto [tensor, frees] : first.steps) {
    if (frees) {
      vacant.insert(vacant.begin(), block_of[tensor]);
      continue;
    }
    const std::size_t bytes = first.sizes[tensor];
    const auto distance = [&](std::size_t block) {
      return std::max(bytes, block_sizes[block]) - std::min(bytes, block_sizes[block]);
    };
    const auto taken =
        rule == reuse::last_freed ? vacant.begin() : std::ranges::min_element(vacant, {}, distance);
    if (taken == vacant.end() || (rule == reuse::same_size && distance(*taken) != 0)) {
      block_of[tensor] = block_sizes.size();
      block_sizes.push_back(bytes);
    } else {
      block_of[tensor] = *taken;
      block_sizes[*taken] = std::max(block_sizes[*taken], bytes);
      vacant.erase(taken);
    }
  }
  return block_of;
}

std::vector<history> histories(std::span<const request> requests,
                               const std::vector<std::size_t>& block_of) {
  std::vector<history> blocks(block_of.size());
  for (const request& each : requests)
    for (std::size_t tensor = 0; tensor < std::min(each.sizes.size(), block_of.size()); ++tensor)
      blocks[block_of[tensor]].push_back(each.sizes[tensor]);
  return blocks;
}

std::uint64_t bytes_within(const history& block, std::size_t grant) {
  return std::accumulate(
      block.begin(), block.end(), std::uint64_t{0},
      [&](std::uint64_t sum, auto bytes) { return bytes <= grant ? sum + bytes : sum; });
}

/// Grants for the blocks so far.
struct choice {
  std::size_t weight = 0;
  std::uint64_t score = 0;  ///< The recorded bytes that they would have made fast.
  std::uint64_t served = 0; ///< The later bytes that they do.
};

/// Those of either list that score more than every lighter one, lightest first like the lists.
std::vector<choice> best_of(const std::vector<choice>& some, const std::vector<choice>& others) {
  std::vector<choice> all(some.size() + others.size());
  std::ranges::merge(some, others, all.begin(), [](const choice& a, const choice& b) {
    return std::tie(a.weight, b.score) < std::tie(b.weight, a.score);
  });
  std::size_t kept = 1;
  for (const choice& each : all)
    if (each.score > all[kept - 1].score)
      all[kept++] = each;
  all.resize(kept);
  return all;
}

} // namespace

std::uint64_t knapsack(std::span<const history> recorded, std::span<const history> served,
                       std::size_t capacity) {
  std::vector<choice> choices(1);
  for (std::size_t block = 0; block < recorded.size(); ++block) {
    if (recorded[block].size() < 2)
      continue;
    const std::vector<choice> without = choices;
    for (const std::size_t grant : std::set(recorded[block].begin(), recorded[block].end())) {
      const std::uint64_t score = bytes_within(recorded[block], grant);
      const std::uint64_t later = bytes_within(served[block], grant);
      std::vector<choice> with;
      for (const choice& each : without)
        if (grant <= capacity - each.weight)
          with.push_back({each.weight + grant, each.score + score, each.served + later});
      choices = best_of(choices, with);
    }
  }
  return choices.back().served;
}

std::uint64_t knapsack_fast_bytes(std::span<const request> recorded,
                                  std::span<const request> served, std::size_t capacity) {
  std::uint64_t best = 0;
  for (const reuse rule : {reuse::last_freed, reuse::nearest_size, reuse::same_size}) {
    const auto block_of = assign_blocks(recorded.front(), rule);
    best = std::max(best,
                    knapsack(histories(recorded, block_of), histories(served, block_of), capacity));
  }
  return best;
}

} // namespace fast_share
