#pragma once

#include <atomic>
#include <cassert>
#include <cstdint>

namespace troupe::detail {

/// Counts the commands that need some memory to stay where it is.
///
/// Any thread pins and unpins, and one owner may lock it while there is no pin. Each is one step on
/// one word, so the owner sees all that the last unpinner wrote, and the next pinner all that the
/// owner wrote. An owner that wants the memory and finds it pinned sets a ration: so many more pins
/// are let in, and whoever takes the count to zero is told to report that.
class pin_count {
public:
  [[nodiscard]] bool try_pin() noexcept {
    std::uint64_t word = word_.load(std::memory_order_relaxed);
    do {
      if ((word & locked) != 0 || is_used_up(word))
        return false;
    } while (
        !word_.compare_exchange_weak(word, word + 1 - ((word & rationed) != 0 ? one_more : 0)));
    return true;
  }

  /// Returns whether the owner must be told.
  [[nodiscard]] bool unpin() noexcept {
    const std::uint64_t before = word_.fetch_sub(1);
    assert((before & pins) != 0);
    return (before & (pins | rationed)) == (1 | rationed);
  }

  // For the owner.

  /// Even past the ration. @pre It is not locked.
  void pin() noexcept {
    assert((word_ & locked) == 0);
    if (!try_pin())
      ++word_;
  }

  [[nodiscard]] bool is_pinned() const noexcept { return (word_ & pins) != 0; }
  [[nodiscard]] bool is_used_up() const noexcept { return is_used_up(word_); }

  /// Locking it again is harmless.
  [[nodiscard]] bool try_lock() noexcept {
    std::uint64_t word = word_;
    while ((word & pins) == 0 && !word_.compare_exchange_weak(word, word | locked)) {
    }
    return (word & pins) == 0;
  }

  void unlock() noexcept { word_.fetch_and(~locked); }

  void set_ration(std::uint8_t more_pins) noexcept {
    replace_ration(rationed | more_pins * one_more);
  }
  void end_ration() noexcept { replace_ration(0); }

private:
  static constexpr std::uint64_t one_more = std::uint64_t{1} << 48;
  static constexpr std::uint64_t pins = one_more - 1;
  static constexpr std::uint64_t ration = 0xff * one_more;
  static constexpr std::uint64_t rationed = std::uint64_t{1} << 62;
  static constexpr std::uint64_t locked = std::uint64_t{1} << 63;

  static bool is_used_up(std::uint64_t word) noexcept {
    return (word & (rationed | ration)) == rationed;
  }

  void replace_ration(std::uint64_t bits) noexcept {
    std::uint64_t word = word_;
    while (!word_.compare_exchange_weak(word, (word & (pins | locked)) | bits)) {
    }
  }

  std::atomic<std::uint64_t> word_{0};
};

} // namespace troupe::detail
