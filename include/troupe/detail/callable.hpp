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

  /// If there is no memory for it, `fn` is left as it was.
  template <std::invocable<Args...> Fn>
  requires(!std::same_as<std::decay_t<Fn>, callable>) callable(Fn&& fn) // NOLINT(*-overload)
      : target_(std::make_unique<holder<std::decay_t<Fn>>>(std::forward<Fn>(fn))) {}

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
    explicit holder(const Fn& from) : fn(from) {}
    void call(Args... args) override { fn(args...); }
    Fn fn;
  };

  std::unique_ptr<target> target_;
};

using job = callable<>;

} // namespace troupe::detail
