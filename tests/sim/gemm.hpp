#pragma once

#include "tests/sim/call.hpp"

namespace troupe::sim {

/// A column-major matrix of floats in device or pinned memory.
struct matrix {
  address first = 0;
  int rows = 0;            ///< As the product sees it, after any transposition.
  int columns = 0;         ///< Likewise.
  int stride = 0;          ///< Elements from one stored column to the next.
  bool transposed = false; ///< Whether it is stored with its rows as columns.
};

/// Queues `c = alpha * a * b + beta * c`. If `beta` is zero, what `c` held does not matter.
void launch_gemm(call& current, void* stream, float alpha, matrix a, matrix b, float beta,
                 matrix c);

} // namespace troupe::sim
