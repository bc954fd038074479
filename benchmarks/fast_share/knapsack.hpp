#pragma once

// A model of PaddlePaddle's L3 planner. Tensors take turns in reused blocks. Each block may be
// granted bytes of its own, and a tensor is fast if it fits its block's grant.

#include "benchmarks/fast_share/requests.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fast_share {

/// The sizes of the tensors that one block has held.
using history = std::vector<std::size_t>;

/// The grants, within `capacity` together, under which the most bytes of these histories would have
/// been fast. Exact. A block with fewer than two records gets none.
std::vector<std::size_t> best_grants(std::span<const history> blocks, std::size_t capacity);

/// The bytes of `served` that are fast under the grants that are best for `recorded`. How tensors
/// share blocks is up to the engine, so this tries several ways and gives the best.
std::uint64_t knapsack_fast_bytes(std::span<const request> recorded,
                                  std::span<const request> served, std::size_t capacity);

} // namespace fast_share
