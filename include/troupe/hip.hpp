#pragma once

/// @file
/// Opt-in: the task's HIP stream, and a handle for each of ROCm's libraries whose header is
/// installed. A program links only those whose handles it uses. Eigen is slow to compile, so its
/// device comes only if EIGEN_USE_GPU is defined.

#include "troupe/hip/stream.hpp"

#if __has_include(<rocblas/rocblas.h>)
#include "troupe/hip/blas.hpp"
#endif

#if __has_include(<hipblaslt/hipblaslt.h>)
#include "troupe/hip/blas_lt.hpp"
#endif

#if __has_include(<miopen/miopen.h>)
#include "troupe/hip/dnn.hpp"
#endif

#if __has_include(<hipsolver/hipsolver.h>)
#include "troupe/hip/solver.hpp"
#endif

#if __has_include(<hipsparse/hipsparse.h>)
#include "troupe/hip/sparse.hpp"
#endif

#ifdef EIGEN_USE_GPU
#include "troupe/hip/eigen.hpp"
#endif
