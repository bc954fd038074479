#pragma once

// Generated loads. Each is the same for every contender and in every run.

#include "benchmarks/compare/harness.hpp"

#include <cstdint>

namespace contest {

/// Churn keeps this many blocks live. A step frees the block in one slot, and allocates another.
inline constexpr std::size_t live_blocks = 64;

struct step {
  std::uint32_t slot;
  std::uint32_t bytes; ///< Log-uniform, from 256 B to 4 MiB.
};

/// A power of two of them, too many for a branch predictor to learn.
std::vector<step> churn_steps(std::uint64_t seed);

/// The sizes of Llama 2 13B's tensors in half precision, in order, until they add up to `bytes`.
std::vector<std::size_t> transformer_weights(std::size_t bytes);

/// Logs whose blocks are small multiples of one size, so that many holes are equally good.
logs equal_size_logs();

} // namespace contest
