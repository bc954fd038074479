#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>

namespace troupe::detail {

/// Counts the threads that are using something, so that the last one out can dispose of it once it
/// has closed. Nobody ever waits here.
class gate {
public:
  explicit gate(bool open) noexcept : word_(open ? 1 : closed) {}

  /// @pre It is closed, with nobody inside.
  void open() noexcept {
    assert(word_ == closed);
    word_.store(1, std::memory_order_release);
  }

  /// Fails once it has closed.
  [[nodiscard]] bool enter() noexcept {
    std::uint64_t word = word_.load(std::memory_order_relaxed);
    do {
      if ((word & closed) != 0)
        return false;
    } while (!word_.compare_exchange_weak(word, word + 1, std::memory_order_acquire));
    return true;
  }

  /// Each returns whether the caller is the last one out.
  [[nodiscard]] bool leave() noexcept {
    return word_.fetch_sub(1, std::memory_order_acq_rel) == (closed | 1);
  }
  [[nodiscard]] bool close() noexcept { return (word_.fetch_or(closed) & closed) == 0 && leave(); }

private:
  static constexpr std::uint64_t closed = std::uint64_t{1} << 63;

  std::atomic<std::uint64_t> word_; // Those inside, plus one while it is open.
};

} // namespace troupe::detail
