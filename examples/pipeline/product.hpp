#pragma once

#include "troupe/troupe.hpp"

namespace pipeline {

/// The number of rows, and of columns, in every matrix. Elements are stored column by column.
constexpr int order = 128;

/// A task that computes `c = a * b`: with cuBLAS on a GPU, with Eigen on the CPU.
void multiply(troupe::task& task, troupe::view<const float> a, troupe::view<const float> b,
              troupe::view<float> c);

} // namespace pipeline
