#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

/// A count that threads add to without sharing a cache line, so that counting does not slow them.
class counter {
public:
  void add() noexcept {
    static std::atomic<std::size_t> threads{0};
    thread_local const std::size_t own = threads++ % shares_.size();
    shares_[own].count.fetch_add(1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::uint64_t total() const noexcept {
    std::uint64_t sum = 0;
    for (const share& each : shares_)
      sum += each.count.load(std::memory_order_relaxed);
    return sum;
  }

private:
  struct alignas(64) share {
    std::atomic<std::uint64_t> count{0};
  };

  std::array<share, 32> shares_{};
};
