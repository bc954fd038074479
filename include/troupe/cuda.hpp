#pragma once

/// @file
/// Opt-in: the task's CUDA stream, and a handle for each of NVIDIA's libraries whose header is
/// installed. A program links only those whose handles it uses. Eigen is slow to compile, so its
/// device comes only if EIGEN_USE_GPU is defined.

#include "troupe/cuda/stream.hpp"

#if __has_include(<cublas_v2.h>)
#include "troupe/cuda/blas.hpp"
#endif

#if __has_include(<cublas_v2.h>) && __has_include(<cublasLt.h>)
#include "troupe/cuda/blas_lt.hpp"
#endif

#if __has_include(<cudnn.h>)
#include "troupe/cuda/dnn.hpp"
#endif

#if __has_include(<cublas_v2.h>) && __has_include(<cusolverDn.h>)
#include "troupe/cuda/solver.hpp"
#endif

#if __has_include(<cusparse.h>)
#include "troupe/cuda/sparse.hpp"
#endif

#ifdef EIGEN_USE_GPU
#include "troupe/cuda/eigen.hpp"
#endif
