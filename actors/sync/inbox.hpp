#pragma once

#include <atomic>
#include <utility>

namespace troupe::detail {

/// Work for one consumer, which needs a message only when it has run out. It links through each
/// item's `next`, so a push cannot fail.
///
/// Any thread pushes. The one push that finds the consumer resting must have it woken, and sees all
/// that it wrote before it came to rest. Until it rests again, the consumer owes each item a look.
template <class Item>
class inbox {
public:
  /// Returns whether the consumer was resting.
  [[nodiscard]] bool push(Item& added) noexcept {
    Item* newest = newest_.load(std::memory_order_relaxed);
    do
      added.next = newest == awake_mark() ? nullptr : newest;
    while (!newest_.compare_exchange_weak(newest, &added));
    return newest == nullptr;
  }

  /// Gives the consumer a chain of all the items, oldest first. If there is none, it now rests.
  [[nodiscard]] Item* take_or_rest() noexcept {
    Item* rest = awake_mark();
    if (newest_.compare_exchange_strong(rest, nullptr) || rest == nullptr)
      return nullptr;
    Item* oldest = nullptr;
    for (rest = newest_.exchange(awake_mark()); rest != nullptr;) {
      Item* each = std::exchange(rest, rest->next);
      each->next = std::exchange(oldest, each);
    }
    return oldest;
  }

private:
  /// An address that no item has.
  Item* awake_mark() noexcept { return reinterpret_cast<Item*>(this); }

  std::atomic<Item*> newest_{nullptr};
};

} // namespace troupe::detail
