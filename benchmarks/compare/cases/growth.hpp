#pragma once

#include "benchmarks/compare/allocator.hpp"

namespace contest {

/// The cases in which an allocator takes its first memory, or much more.
cases growth_cases(opener open);

/// The process's threads, once each of 64 streams has allocated and freed. The driver's own are
/// left out.
figures threads_for_streams(const settings& given, opener open);

} // namespace contest
