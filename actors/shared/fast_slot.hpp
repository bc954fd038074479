#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <utility>

namespace troupe::detail {

class fast_region;

/// Where a stream leaves its fast memory for one planned run at a time to borrow. Nobody waits: a
/// run that finds it out does without, and the stream may replace it while it is out.
class fast_slot {
  using share = std::shared_ptr<fast_region>;

public:
  class loan {
  public:
    /// Empty if there is nothing to borrow.
    explicit loan(fast_slot& slot) noexcept : slot_(slot) {
      std::uintptr_t word = slot.word_;
      if (word != 0 && (word & borrowed) == 0 &&
          slot.word_.compare_exchange_strong(word, word | borrowed))
        word_ = word;
    }

    loan(const loan&) = delete;
    loan& operator=(const loan&) = delete;

    ~loan() {
      std::uintptr_t out = word_ | borrowed;
      if (word_ != 0 && !slot_.word_.compare_exchange_strong(out, word_))
        delete share_in(word_); // It was replaced meanwhile.
    }

    explicit operator bool() const noexcept { return word_ != 0; }
    fast_region* operator->() const noexcept { return share_in(word_)->get(); }

  private:
    fast_slot& slot_;
    std::uintptr_t word_ = 0;
  };

  fast_slot() = default;
  fast_slot(const fast_slot&) = delete;
  fast_slot& operator=(const fast_slot&) = delete;
  ~fast_slot() { clear(); }

  void offer(share region) { replace(std::bit_cast<std::uintptr_t>(new share{std::move(region)})); }
  void clear() noexcept { replace(0); }

  /// Says that a command to replace or remove the region is queued, until the result is dropped.
  [[nodiscard]] std::shared_ptr<void> announce_change() {
    ++changes_;
    return {nullptr, [this](void*) { --changes_; }};
  }

  /// If so, a run must not borrow the region.
  [[nodiscard]] bool about_to_change() const noexcept { return changes_ != 0; }

private:
  static constexpr std::uintptr_t borrowed = 1;

  static share* share_in(std::uintptr_t word) noexcept { return std::bit_cast<share*>(word); }

  void replace(std::uintptr_t word) noexcept {
    if (const std::uintptr_t old = word_.exchange(word); (old & borrowed) == 0)
      delete share_in(old);
  }

  std::atomic<std::uintptr_t> word_{0};
  std::atomic<std::size_t> changes_{0};
};

} // namespace troupe::detail
