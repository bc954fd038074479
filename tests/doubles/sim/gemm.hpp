#pragma once

#include "tests/doubles/sim/call.hpp"

namespace troupe::sim {

/// A column-major matrix of floats in device or pinned memory.
struct matrix {
  address first = 0;
  int rows = 0;            ///< As the product sees it, after any transposition.
  int columns = 0;         ///< Likewise.
  int stride = 0;          ///< Elements from one stored column to the next.
  bool transposed = false; ///< Whether it is stored with its rows as columns.
};

/// Queues on a BLAS handle's stream `c = alpha * a * b + beta * c`. If `beta` is zero, what `c`
/// held does not matter.
void launch_gemm(call& current, void* handle, float alpha, matrix a, matrix b, float beta,
                 matrix c);

/// Waits for the dot product of two vectors, each given as a matrix of one row.
float compute_dot(call& current, void* handle, matrix x, matrix y);

} // namespace troupe::sim
