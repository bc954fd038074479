#pragma once

#include <cstdio>
#include <cstdlib>

namespace fuzz {

/// Ends the run, so that the fuzzer keeps the input.
inline void require(bool holds, const char* invariant) {
  if (!holds) {
    std::fprintf(stderr, "It is not true that %s.\n", invariant);
    std::abort();
  }
}

} // namespace fuzz
