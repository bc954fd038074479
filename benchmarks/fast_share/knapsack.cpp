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
  std::uint64_t score = 0;
  std::vector<std::size_t> grants{};
};

/// Leaves only those that score more than every lighter one.
void prune(std::vector<choice>& choices) {
  std::ranges::sort(choices, [](const choice& a, const choice& b) {
    return std::tie(a.weight, b.score) < std::tie(b.weight, a.score);
  });
  std::vector<choice> kept;
  for (choice& each : choices)
    if (kept.empty() || each.score > kept.back().score)
      kept.push_back(std::move(each));
  choices = std::move(kept);
}

} // namespace

std::vector<std::size_t> best_grants(std::span<const history> blocks, std::size_t capacity) {
  std::vector<choice> choices{{.grants = std::vector<std::size_t>(blocks.size())}};
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (blocks[block].size() < 2)
      continue;
    const std::vector<choice> without = choices;
    for (const std::size_t grant : std::set(blocks[block].begin(), blocks[block].end())) {
      const std::uint64_t score = bytes_within(blocks[block], grant);
      for (const choice& each : without)
        if (grant <= capacity - each.weight)
          choices.emplace_back(choice{each.weight + grant, each.score + score, each.grants})
              .grants[block] = grant;
      prune(choices);
    }
  }
  return choices.back().grants;
}

std::uint64_t knapsack_fast_bytes(std::span<const request> recorded,
                                  std::span<const request> served, std::size_t capacity) {
  std::uint64_t best = 0;
  for (const reuse rule : {reuse::last_freed, reuse::nearest_size, reuse::same_size}) {
    const auto block_of = assign_blocks(recorded.front(), rule);
    const auto grants = best_grants(histories(recorded, block_of), capacity);
    const auto later = histories(served, block_of);
    std::uint64_t fast = 0;
    for (std::size_t block = 0; block < later.size(); ++block)
      fast += bytes_within(later[block], grants[block]);
    best = std::max(best, fast);
  }
  return best;
}

} // namespace fast_share
