#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace troupe::detail {

/// Owns objects that stay until the list goes. One thread adds, while any may walk it.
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

  template <class Made>
  Made& add(const std::shared_ptr<Made>& made) {
    newest_ = new node{made, newest_};
    return *made;
  }

  template <class Made = T, class... Args>
  Made& emplace(Args&&... args) {
    return add(std::make_shared<Made>(std::forward<Args>(args)...));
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

  std::atomic<const node*> newest_{nullptr};
};

} // namespace troupe::detail
