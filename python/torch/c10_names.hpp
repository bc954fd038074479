#pragma once

// What this module takes from PyTorch.

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/headeronly/version.h>
#include <troupe/troupe.h>

#include <cstddef>

/// 211 for PyTorch 2.11.
#define TROUPE_TORCH_RELEASE (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR)

namespace troupe_torch {

namespace caching = c10::cuda::CUDACachingAllocator;

using c10::DeviceIndex;
using c10::MempoolId_t;
using caching::CUDAAllocator;
using caching::SegmentInfo;
using caching::TraceEntry;

/// PyTorch rounds sizes to this, and so aligns to it.
inline constexpr std::size_t alignment = 512;

inline std::size_t rounded(std::size_t bytes) noexcept {
  return (bytes + alignment - 1) / alignment * alignment;
}

/// The id of memory that is in no pool.
inline constexpr MempoolId_t no_pool{0, 0};

/// Turns a failure of troupe's into a `RuntimeError`.
inline void check(troupe_status status) {
  TORCH_CHECK(status == TROUPE_OK, "troupe: ", troupe_last_error());
}

inline bool is_shortage(troupe_status status) noexcept {
  return status == TROUPE_OUT_OF_MEMORY || status == TROUPE_OVER_BUDGET;
}

/// The legacy stream cannot capture, and asking about it during a capture is an error.
inline bool is_capturing(cudaStream_t stream) {
  auto state = cudaStreamCaptureStatusNone;
  if (stream != nullptr)
    C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &state));
  return state != cudaStreamCaptureStatusNone;
}

} // namespace troupe_torch
