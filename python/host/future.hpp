#pragma once

#include "python/host/bindings.hpp"
#include "python/host/gil.hpp"
#include "troupe/future.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

namespace troupe::python {

class completion_queue;

/// Python's `Future`. Unlike the library's, it keeps its result for any number of callers. Every
/// member needs the GIL.
class future_handle {
public:
  /// A `future<T>`, and how its value becomes a Python object.
  struct source {
    virtual ~source() = default;
    [[nodiscard]] virtual bool ready() const = 0;
    [[nodiscard]] virtual const error* failure() const = 0;
    virtual bool cancel() = 0;
    virtual void on_ready(std::function<void()> continuation) = 0;
    virtual nb::object take() = 0;
  };

  explicit future_handle(std::unique_ptr<source> pending) noexcept : source_(std::move(pending)) {}

  [[nodiscard]] bool ready() const { return is_taken_ || source_->ready(); }
  [[nodiscard]] const error* failure() const { return is_taken_ ? nullptr : source_->failure(); }
  bool cancel() { return !is_taken_ && source_->cancel(); }

  /// As `event::wait`.
  bool wait(std::optional<double> seconds = {});
  nb::object get();

  /// Puts `token` in the queue once this is ready.
  void notify(std::shared_ptr<completion_queue> queue, std::uint64_t token);

private:
  struct completion;

  completion& watch();
  void take();
  void await_conversion();

  std::unique_ptr<source> source_;
  std::shared_ptr<completion> completion_; // Null until somebody has to wait.
  unsigned born_ = fork_depth();
  bool is_taken_ = false;
  bool is_converting_ = false;
  std::unique_ptr<event> converted_; // Null unless a second caller came meanwhile.
  nb::object value_;
};

template <class T, class Convert>
class future_source final : public future_handle::source {
public:
  future_source(future<T> pending, Convert convert)
      : pending_(std::move(pending)), convert_(std::move(convert)) {}

  [[nodiscard]] bool ready() const override { return pending_.ready(); }
  [[nodiscard]] const error* failure() const override { return pending_.error(); }
  bool cancel() override { return pending_.cancel(); }
  void on_ready(std::function<void()> then) override { pending_.on_ready(std::move(then)); }

  nb::object take() override {
    if constexpr (std::is_void_v<T>)
      return nb::none();
    else
      return nb::cast(convert_(pending_.get()), nb::rv_policy::move);
  }

private:
  future<T> pending_;
  Convert convert_;
};

/// `convert` gives what nanobind casts, and is called once, with the GIL.
template <class T, class Convert = std::identity>
[[nodiscard]] future_handle to_python(future<T> pending, Convert convert = {}) {
  return future_handle{
      std::make_unique<future_source<T, Convert>>(std::move(pending), std::move(convert))};
}

/// Waits as `event::wait` does, and throws the future's error.
inline void wait_for(future<void> pending) {
  to_python(std::move(pending)).get();
}

} // namespace troupe::python
