#pragma once

#include "actors/heap/block.hpp"

#include <atomic>
#include <cassert>
#include <utility>

namespace troupe::detail {

/// A mailbox for dropped blocks. It links through their own records, so a drop cannot fail.
/// Any thread pushes, and one at a time takes.
class return_list {
public:
  enum class push_result {
    first,
    joined,
    notify, ///< First, and the owner has asked to be told.
    closed,
  };

  explicit return_list(bool open = true) noexcept : head_(open ? nullptr : closed_mark()) {}

  /// @pre It is closed.
  void reopen() noexcept {
    assert(!is_open());
    head_ = nullptr;
  }
  [[nodiscard]] bool is_open() noexcept { return head_ != closed_mark(); }

  /// Whether nothing has been pushed since `take_and_watch`.
  [[nodiscard]] bool is_watched() const noexcept { return head_ == notify_mark(); }

  push_result push(block& dropped) noexcept {
    block* head = head_.load(std::memory_order_relaxed);
    do {
      if (head == closed_mark())
        return push_result::closed;
      dropped.next = head == notify_mark() ? nullptr : head;
    } while (!head_.compare_exchange_weak(head, &dropped, std::memory_order_acq_rel));
    if (head == notify_mark())
      return push_result::notify;
    return head == nullptr ? push_result::first : push_result::joined;
  }

  /// Hands each block to `fn`.
  template <class Fn>
  void take(Fn fn) {
    const block* head = head_.load(std::memory_order_relaxed);
    if (head != nullptr && head != closed_mark() && head != notify_mark())
      walk(head_.exchange(nullptr, std::memory_order_acq_rel), fn);
  }

  /// Takes the blocks, and has the next push answer `notify`. @pre It is open.
  template <class Fn>
  void take_and_watch(Fn fn) {
    assert(is_open());
    walk(head_.exchange(notify_mark(), std::memory_order_acq_rel), fn);
  }

  /// Takes the last blocks, and refuses later ones. @pre It is open.
  template <class Fn>
  void close(Fn fn) {
    assert(is_open());
    walk(head_.exchange(closed_mark(), std::memory_order_acq_rel), fn);
  }

private:
  template <class Fn>
  void walk(block* chain, Fn& fn) {
    while (chain != nullptr && chain != notify_mark())
      fn(*std::exchange(chain, chain->next));
  }

  // Addresses that no block has.
  block* closed_mark() noexcept { return reinterpret_cast<block*>(this); }
  static block* notify_mark() noexcept {
    alignas(block) static std::byte place{};
    return reinterpret_cast<block*>(&place);
  }

  std::atomic<block*> head_;
};

} // namespace troupe::detail
