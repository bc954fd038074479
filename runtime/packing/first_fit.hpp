#pragma once

#include "runtime/packing/problem.hpp"
#include "runtime/packing/search_limit.hpp"

namespace troupe::detail::packing {

/// Gives each piece in turn, the dense and large ones first, the lowest offset that is free
/// throughout its lifetime. Those whose turn comes too late are left out.
[[nodiscard]] layout first_fit(const problem& given, search_limit& work);

} // namespace troupe::detail::packing
