#pragma once

#include "actors/sync/nofail.hpp"

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdint>

namespace troupe::detail {

class timeline;

/// One command: its stream and its number there. Number zero is before every command.
struct command_id {
  detail::timeline* timeline = nullptr;
  std::uint64_t number = 0;
};

/// The highest number seen for each timeline. Thread-safe, except where a member says otherwise.
class vector_clock {
public:
  vector_clock() = default;
  vector_clock(const vector_clock&) = delete;
  vector_clock& operator=(const vector_clock&) = delete;

  ~vector_clock() {
    for (entry* doomed = first_.next; doomed != nullptr;) {
      entry* next = doomed->next;
      delete doomed;
      doomed = next;
    }
  }

  [[nodiscard]] bool empty() const noexcept {
    return first_.timeline.load(std::memory_order_acquire) == nullptr;
  }

  /// Makes room for `timeline`, so that `raise` cannot fail.
  void reserve(timeline* timeline) { entry_for(timeline); }

  /// Allocates, unless the set is empty or has room for the command's timeline.
  void raise(command_id to) {
    update(to.timeline, [to](std::uint64_t seen) { return std::max(seen, to.number); });
  }

  /// Replaces a timeline's number with `next(number)` in one step. Allocates as `raise` does.
  template <class Fn>
  void update(timeline* timeline, Fn next) {
    std::atomic<std::uint64_t>& number = entry_for(timeline).number;
    for (std::uint64_t seen = number;
         next(seen) != seen && !number.compare_exchange_weak(seen, next(seen));) {
    }
  }

  /// Replaces a number with a lower one, unless it has changed meanwhile. @pre It is in the set.
  void lower(command_id from, std::uint64_t to) noexcept {
    assert(number_on(from.timeline) != 0);
    entry_for(from.timeline).number.compare_exchange_strong(from.number, to);
  }

  [[nodiscard]] std::uint64_t number_on(const timeline* timeline) const noexcept {
    std::uint64_t found = 0;
    for_each([&](command_id each) { found = each.timeline == timeline ? each.number : found; });
    return found;
  }

  template <class Fn>
  void for_each(Fn fn) const {
    for (const entry* at = &first_; at != nullptr; at = at->next)
      if (const std::uint64_t number = at->number; number != 0)
        fn(command_id{at->timeline, number});
  }

  /// Forgets the numbers and keeps the room. @pre No other thread uses the set.
  void forget_numbers() noexcept {
    for (entry* at = &first_; at != nullptr; at = at->next)
      at->number.store(0, std::memory_order_relaxed);
  }

  /// @pre No other thread uses the set.
  void clear() noexcept {
    forget_numbers();
    for (entry* at = &first_; at != nullptr; at = at->next)
      at->timeline.store(nullptr, std::memory_order_relaxed);
  }

private:
  struct entry {
    std::atomic<detail::timeline*> timeline{nullptr};
    std::atomic<std::uint64_t> number{0};
    std::atomic<entry*> next{nullptr};
  };

  /// Entries are claimed front to back, so two threads cannot each claim one for the same timeline.
  entry& entry_for(timeline* timeline) {
    for (entry* at = &first_;; at = at->next) {
      detail::timeline* owner = at->timeline;
      if ((owner == nullptr && at->timeline.compare_exchange_strong(owner, timeline)) ||
          owner == timeline)
        return *at;
      if (entry* none = nullptr; at->next == none) {
        auto* added = nofail([] { return new entry; });
        if (!at->next.compare_exchange_strong(none, added))
          delete added;
      }
    }
  }

  entry first_;
};

} // namespace troupe::detail
