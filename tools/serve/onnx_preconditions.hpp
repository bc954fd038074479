#pragma once

#include "tools/serve/onnx_operands.hpp"

#include <bitset>

namespace serve {

/// What must hold of an operator's inputs for its kernel to be safe.
struct precondition {
  /// By position. Inputs beyond these go by the last.
  using positions = std::bitset<16>;

  [[nodiscard]] bool allows_empty(std::size_t position) const {
    return may_be_empty[std::min(position, may_be_empty.size() - 1)];
  }

  [[nodiscard]] bool reads_values(std::size_t position) const {
    return position < values_read.size() && values_read[position];
  }

  [[nodiscard]] std::int64_t least_rank(std::size_t position) const {
    return position < least_ranks.size() ? least_ranks[position] : 0;
  }

  positions may_be_empty{};
  void (*check)(const operands&) = nullptr;
  /// Whether the check needs no weight's values. Then weights need not pass through the guard,
  /// which would keep them once they are repacked.
  bool checks_only_shapes = false;
  std::span<const std::int64_t> least_ranks{}; ///< By position.
  positions values_read{}; ///< Of the other inputs, the check is shown only the shapes.
};

/// Many kernels divide by a size or read a first element, so an operator that is not known to take
/// empty inputs gets none. `name` has the operator's domain before it, unless that is ONNX's own.
precondition precondition_of(std::string_view name);

/// Whether an operator's first output is known to hold floating-point numbers, given whether its
/// first input is.
bool gives_reals(std::string_view name, bool takes_reals);

} // namespace serve
