#pragma once

#include "runtime/packing/problem.hpp"
#include "runtime/packing/search_limit.hpp"

namespace troupe::detail::packing {

/// Improves `offsets` by simulated annealing, for about that many steps. Each move clears a patch
/// of the layout and fills it again in another order. The layout never ends up worth less.
void anneal(const problem& given, layout& offsets, std::size_t steps, search_limit& work,
            random_source& random);

} // namespace troupe::detail::packing
