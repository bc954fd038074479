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

/// Finds the grants, within `capacity` together, under which the most `recorded` bytes would have
/// been fast, and returns the `served` bytes that then are. Each has a history for every block. It
/// is exact. A block with fewer than two records gets no grant.
std::uint64_t knapsack(std::span<const history> recorded, std::span<const history> served,
                       std::size_t capacity);

/// The same for requests. How tensors share blocks is up to the engine, so this tries several ways
/// and gives the best.
std::uint64_t knapsack_fast_bytes(std::span<const request> recorded,
                                  std::span<const request> served, std::size_t capacity);

} // namespace fast_share
