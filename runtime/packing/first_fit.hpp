#pragma once

#include "runtime/packing/problem.hpp"
#include "runtime/packing/search_limit.hpp"

namespace troupe::detail::packing {

enum class first_fit_order { largest, dense_and_large };

/// Gives each piece in turn the lowest offset that is free throughout its lifetime. Of equals, the
/// one that begins first goes first. Those whose turn comes too late are left out.
[[nodiscard]] layout first_fit(const problem& given, first_fit_order order, search_limit& work);

} // namespace troupe::detail::packing
