#pragma once

#include <atomic>
#include <memory>

namespace troupe::detail {

/// Passes one object at a time between threads. Whoever takes it out owns it.
template <class T>
class handoff {
public:
  ~handoff() { exchange(nullptr); }

  [[nodiscard]] bool is_empty() const noexcept { return held_ == nullptr; }

  std::unique_ptr<T> exchange(std::unique_ptr<T> next) noexcept {
    return std::unique_ptr<T>{held_.exchange(next.release())};
  }

private:
  std::atomic<T*> held_{nullptr};
};

} // namespace troupe::detail
