#pragma once

// RMM 22.06 names a header that Thrust no longer has.

#include <optional>

namespace thrust {
using std::nullopt;
using std::optional;
} // namespace thrust
