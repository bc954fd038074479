#pragma once

#include <atomic>
#include <cstdint>

namespace troupe::detail {

class timeline;

/// One command: its stream and its number there. Number zero is before every command.
struct stamp {
  timeline* line = nullptr;
  std::uint64_t number = 0;
};

inline void raise_to(std::atomic<std::uint64_t>& highest, std::uint64_t number) noexcept {
  std::uint64_t seen = highest.load();
  while (seen < number && !highest.compare_exchange_weak(seen, number)) {
  }
}

/// The highest number seen for each timeline. Thread-safe, except where a member says otherwise.
class stamp_set {
public:
  stamp_set() = default;
  stamp_set(const stamp_set&) = delete;
  stamp_set& operator=(const stamp_set&) = delete;

  ~stamp_set() {
    for (entry* doomed = first_.next; doomed != nullptr;) {
      entry* next = doomed->next;
      delete doomed;
      doomed = next;
    }
  }

  [[nodiscard]] bool empty() const noexcept {
    return first_.line.load(std::memory_order_acquire) == nullptr;
  }

  /// Makes room for `line`, so that `raise` cannot fail.
  void reserve(timeline* line) { entry_for(line); }

  /// Allocates, unless the set is empty or has room for the stamp's timeline.
  void raise(stamp to) { raise_to(entry_for(to.line).number, to.number); }

  /// Replaces a number with a lower one, unless it has changed meanwhile. @pre It is in the set.
  void lower(stamp from, std::uint64_t to) noexcept {
    entry_for(from.line).number.compare_exchange_strong(from.number, to);
  }

  [[nodiscard]] std::uint64_t number_on(const timeline* line) const noexcept {
    std::uint64_t found = 0;
    for_each([&](stamp each) { found = each.line == line ? each.number : found; });
    return found;
  }

  template <class Fn>
  void for_each(Fn fn) const {
    for (const entry* at = &first_; at != nullptr; at = at->next)
      if (const std::uint64_t number = at->number; number != 0)
        fn(stamp{at->line, number});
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
      at->line.store(nullptr, std::memory_order_relaxed);
  }

private:
  struct entry {
    std::atomic<timeline*> line{nullptr};
    std::atomic<std::uint64_t> number{0};
    std::atomic<entry*> next{nullptr};
  };

  /// Entries are claimed front to back, so two threads cannot each claim one for the same timeline.
  entry& entry_for(timeline* line) {
    for (entry* at = &first_;; at = at->next) {
      timeline* owner = at->line;
      if ((owner == nullptr && at->line.compare_exchange_strong(owner, line)) || owner == line)
        return *at;
      if (entry* none = nullptr; at->next == none) {
        auto* added = new entry;
        if (!at->next.compare_exchange_strong(none, added))
          delete added;
      }
    }
  }

  entry first_;
};

} // namespace troupe::detail
