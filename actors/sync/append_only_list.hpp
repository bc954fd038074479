#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace troupe::detail {

/// Owns objects that stay until the list goes. Any thread may add or walk, and none waits: a node
/// is complete before it becomes the head, and never changes after. A walk goes from the newest.
template <class T>
class append_only_list {
public:
  append_only_list() = default;
  append_only_list(const append_only_list&) = delete;
  append_only_list& operator=(const append_only_list&) = delete;

  ~append_only_list() {
    for (const node* at = newest_; at != nullptr;)
      delete std::exchange(at, at->older);
  }

  /// Gives the element that `is_same` accepts, or else adds `made`. Of the threads that race with
  /// the same element, all get the one that was added.
  template <class Predicate>
  T& add_unless(Predicate is_same, std::shared_ptr<T> made) {
    auto added = std::make_unique<node>(node{std::move(made), newest_});
    do {
      if (T* known = find_from(added->older, is_same))
        return *known;
    } while (!newest_.compare_exchange_weak(added->older, added.get()));
    return *added.release()->value;
  }

  template <class Made = T, class... Args>
  Made& emplace(Args&&... args) {
    return static_cast<Made&>(add(std::make_shared<Made>(std::forward<Args>(args)...)));
  }

  T& add(std::shared_ptr<T> made) {
    return add_unless([](const T&) { return false; }, std::move(made));
  }

  /// Null if `wanted` accepts none.
  template <class Predicate>
  T* find(Predicate wanted) const {
    return find_from(newest_, wanted);
  }

  template <class Fn>
  void for_each(Fn fn) const {
    for (const node* at = newest_; at != nullptr; at = at->older)
      fn(*at->value);
  }

private:
  struct node {
    std::shared_ptr<T> value;
    const node* older;
  };

  template <class Predicate>
  static T* find_from(const node* at, Predicate& wanted) {
    while (at != nullptr && !wanted(*at->value))
      at = at->older;
    return at != nullptr ? at->value.get() : nullptr;
  }

  std::atomic<const node*> newest_{nullptr};
};

} // namespace troupe::detail
