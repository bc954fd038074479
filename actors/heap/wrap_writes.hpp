#pragma once

#include "actors/heap/extent.hpp"
#include "actors/order/outcome.hpp"
#include "actors/order/timeline.hpp"

#include <atomic>
#include <memory>
#include <utility>

namespace troupe::detail {

/// A write through a wrap. It is listed wherever an access that overlaps it will look.
struct wrap_write {
  wrap_write(extent memory, std::shared_ptr<const outcome> result,
             std::shared_ptr<const void> listing) noexcept
      : memory(memory), result(std::move(result)), listing(std::move(listing)) {}

  const extent memory;
  const std::shared_ptr<const outcome> result;
  const std::shared_ptr<const void> listing; ///< Keeps its range where later wraps will find it.
  flag replaced;                             ///< A later write has covered all of it.
};

/// The writes through wraps that have failed, or may yet.
///
/// Wraps that lie side by side may add to one list at once. Each takes the whole list, and puts
/// back what still matters. Only an access that overlaps all of those wraps reads the list, and
/// like any access it does not race with a write to its memory.
class wrap_writes {
public:
  wrap_writes() = default;
  wrap_writes(const wrap_writes&) = delete;
  wrap_writes& operator=(const wrap_writes&) = delete;

  ~wrap_writes() { clear(); }

  /// It keeps `kept` for as long as it lists the write.
  void add(const std::shared_ptr<wrap_write>& write,
           const std::shared_ptr<const void>& kept = nullptr) noexcept {
    weed();
    push(*nofail([&] { return std::make_unique<node>(node{write, kept, nullptr}); }).release());
  }

  /// Forgets those that have been replaced, or have finished well.
  void weed() noexcept {
    keep_if([](const wrap_write& each) {
      return !each.replaced.is_set() &&
             (!has_finished(each.result->command) || each.result->failure.get() != nullptr);
    });
  }

  void clear() noexcept {
    keep_if([](const wrap_write&) { return false; });
  }

  template <class Fn>
  void for_each(Fn visit) const {
    for (const node* at = head_; at != nullptr; at = at->next)
      if (!at->write->replaced.is_set())
        visit(*at->write);
  }

private:
  struct node {
    std::shared_ptr<wrap_write> write;
    std::shared_ptr<const void> kept;
    node* next;
  };

  void push(node& added) noexcept {
    added.next = head_;
    while (!head_.compare_exchange_weak(added.next, &added)) {
    }
  }

  template <class Predicate>
  void keep_if(Predicate matters) noexcept {
    for (node* rest = head_ != nullptr ? head_.exchange(nullptr) : nullptr; rest != nullptr;) {
      node* each = std::exchange(rest, rest->next);
      if (matters(*each->write))
        push(*each);
      else
        delete each;
    }
  }

  std::atomic<node*> head_{nullptr};
};

} // namespace troupe::detail
