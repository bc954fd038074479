#pragma once

#include "c10_names.hpp"
#include "tally.hpp"

#include <atomic>
#include <cstdint>
#include <mutex>

namespace troupe_torch {

/// What `torch.cuda.memory_stats` says of one GPU. troupe's own count of live bytes would not do,
/// since a pool's segment is one live block to troupe and holds many tensors. Thread-safe.
class statistics {
public:
  explicit statistics(troupe_device* device) : device_(device) {}

  // For each tensor, in a pool or not. Neither waits.
  void allocated(std::size_t requested_bytes) noexcept;
  void freed(std::size_t requested_bytes) noexcept;

  [[nodiscard]] std::size_t allocated_bytes() const noexcept {
    return static_cast<std::size_t>(bytes_.current());
  }

  /// `native` is what PyTorch's allocator says of the pools, and `lent_bytes` how much of their
  /// memory is troupe's. The rest comes from the pools' own allocators.
  caching::DeviceStats read(const caching::DeviceStats& native, std::size_t lent_bytes);

  void reset_peaks();
  void reset_accumulated();

  std::atomic<std::int64_t> retries{0};
  std::atomic<std::int64_t> shortages{0};

private:
  void count_segments(const troupe_stats& now);

  troupe_device* device_;
  tally tensors_;
  tally bytes_;
  tally requested_bytes_;

  // The rest is brought up to date when it is read, so a peak between two reads is missed. That of
  // all the reserved bytes is not, since troupe keeps it.
  std::mutex reading_;
  tally segments_;
  tally reserved_bytes_;
  std::uint64_t counted_at_ = 0; // troupe's count of driver calls then.
  std::int64_t peak_reserved_bytes_ = 0;
};

} // namespace troupe_torch
