#pragma once

#include "runtime/packing/problem.hpp"

#include <vector>

namespace troupe::detail::packing {

/// For each piece, whether it stays when the least dense give way wherever the live pieces add up
/// to more than the height. All stay if they never do.
[[nodiscard]] std::vector<bool> choose(const problem& given);

/// A first layout of the chosen pieces in O(n log n), as a best-fit heap would serve them.
[[nodiscard]] layout sweep(const problem& given, const std::vector<bool>& chosen);

} // namespace troupe::detail::packing
