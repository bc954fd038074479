#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace troupe::detail {

/// A function object that may be move-only, which `std::function` does not allow.
template <class... Args>
class callable {
public:
  callable() noexcept = default;

  template <std::invocable<Args...> Fn>
  callable(Fn fn) : target_(std::make_unique<holder<Fn>>(std::move(fn))) {}

  explicit operator bool() const noexcept { return target_ != nullptr; }

  void operator()(Args... args) { target_->call(args...); }

private:
  struct target {
    virtual ~target() = default;
    virtual void call(Args... args) = 0;
  };

  template <class Fn>
  struct holder final : target {
    explicit holder(Fn&& from) : fn(std::move(from)) {}
    void call(Args... args) override { fn(args...); }
    Fn fn;
  };

  std::unique_ptr<target> target_;
};

using job = callable<>;

} // namespace troupe::detail
