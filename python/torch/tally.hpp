#pragma once

#include "c10_names.hpp"

#include <array>
#include <atomic>
#include <cstdint>

namespace troupe_torch {

/// One of PyTorch's figures, for small blocks, large ones and both. Any thread may call it, and
/// none waits. Nothing decides by it, so no order among its fields is promised.
class tally {
public:
  void add(bool small, std::size_t amount) noexcept {
    part_for(small).added += static_cast<std::int64_t>(amount);
    raise(part_for(small).peak, part_for(small).current());
    raise(peak_, current());
  }

  void remove(bool small, std::size_t amount) noexcept {
    part_for(small).removed += static_cast<std::int64_t>(amount);
  }

  [[nodiscard]] std::int64_t current() const noexcept {
    return small_.current() + large_.current();
  }

  void reset_peak() noexcept {
    for (part* each : {&small_, &large_})
      each->peak = each->current();
    peak_ = current();
  }

  void reset_accumulated() noexcept {
    for (part* each : {&small_, &large_}) {
      each->added_before = each->added.load();
      each->removed_before = each->removed.load();
    }
  }

  /// In PyTorch's order: both, small, large.
  [[nodiscard]] c10::CachingAllocator::StatArray read() const noexcept {
    const auto small = small_.read();
    const auto large = large_.read();
    return {{{small.current + large.current, peak_, small.allocated + large.allocated,
              small.freed + large.freed},
             small,
             large}};
  }

private:
  struct part {
    /// `removed` is read last, so that frees during the call cannot give a value that never was.
    [[nodiscard]] std::int64_t current() const noexcept {
      const std::int64_t all = added;
      return std::max<std::int64_t>(all - removed, 0);
    }

    [[nodiscard]] c10::CachingAllocator::Stat read() const noexcept {
      return {current(), peak, added - added_before, removed - removed_before};
    }

    std::atomic<std::int64_t> added{0};
    std::atomic<std::int64_t> removed{0};
    std::atomic<std::int64_t> peak{0};
    std::atomic<std::int64_t> added_before{0};
    std::atomic<std::int64_t> removed_before{0};
  };

  static void raise(std::atomic<std::int64_t>& peak, std::int64_t value) noexcept {
    std::int64_t seen = peak;
    while (seen < value && !peak.compare_exchange_weak(seen, value)) {
    }
  }

  part& part_for(bool small) noexcept { return small ? small_ : large_; }

  part small_;
  part large_;
  std::atomic<std::int64_t> peak_{0};
};

} // namespace troupe_torch
