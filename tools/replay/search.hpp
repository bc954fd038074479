#pragma once

#include <cstddef>
#include <functional>

namespace replay {

/// A trial plays the log this many times over, since a fresh heap fits in less than a used one.
inline constexpr std::size_t trial_passes = 3;

/// The end of a search for the smallest limit.
struct finding {
  std::size_t limit_bytes = 0; ///< The smallest that fitted, or the ceiling if none did.
  std::size_t trials = 0;
  bool exhaustive = false; ///< Whether every smaller candidate was tried.
};

/// Looks for the smallest limit from `floor_bytes` up that `fits`. The candidates are the multiples
/// of 64 KiB up to 2 MiB, those of 2 MiB, and the ceiling. None is tried twice.
///
/// A limit decides when heaps give memory back, and so where later blocks land: a workload may fit
/// in one and fail in a larger one. So bisection only finds an edge, and up to `spare_trials` more
/// go to the candidates beneath it.
[[nodiscard]] finding find_limit(std::size_t floor_bytes, std::size_t ceiling_bytes,
                                 std::size_t spare_trials,
                                 const std::function<bool(std::size_t limit_bytes)>& fits);

} // namespace replay
