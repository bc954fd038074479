#pragma once

/// @file
/// Opt-in: needs standalone Asio, 1.22 or later.

#include "troupe/future.hpp"

#include <asio/associated_allocator.hpp>
#include <asio/associated_cancellation_slot.hpp>
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/execution.hpp>
#include <asio/execution_context.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/system_executor.hpp>
#include <asio/use_awaitable.hpp>
#if __has_include(<asio/config.hpp>)
#include <asio/config.hpp>
#endif

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace troupe {
namespace detail {

/// Lets troupe's threads into an execution context until its destruction begins, and makes that
/// wait for any that is inside.
class context_gate final : public asio::execution_context::service {
public:
  /// Outlives the context.
  class key {
  public:
    template <class Fn>
    void if_open(Fn visit) noexcept {
      if ((word_.fetch_add(visitor) & closed) == 0)
        visit();
      if (word_.fetch_sub(visitor) == (visitor | closed))
        word_.notify_all();
    }

  private:
    friend context_gate;
    std::atomic<unsigned> word_{0};
  };

  static inline asio::execution_context::id id;

  explicit context_gate(asio::execution_context& context) : service(context) {}

  const std::shared_ptr<key> shared_key = std::make_shared<key>();

private:
  static constexpr unsigned closed = 1;
  static constexpr unsigned visitor = 2;

  void shutdown() override {
    std::atomic<unsigned>& word = shared_key->word_;
    for (unsigned seen = word |= closed; seen != closed; seen = word)
      word.wait(seen);
  }
};

/// Whether other threads may wake the context. @pre It has a timer, and so a scheduler.
inline bool is_thread_safe(asio::execution_context& context) {
#if __has_include(<asio/config.hpp>)
  return asio::config{context}.get("scheduler", "locking", true);
#else
  const int hint = asio::use_service<asio::detail::scheduler>(context).concurrency_hint();
  return ASIO_CONCURRENCY_HINT_IS_LOCKING(SCHEDULER, hint);
#endif
}

/// A failure has to pass a value too, so a type that has no empty one travels in an optional.
template <class T>
struct async_traits {
  using value = std::conditional_t<std::is_default_constructible_v<T>, T, std::optional<T>>;
  using signature = void(std::exception_ptr, value);
};

template <>
struct async_traits<void> {
  using signature = void(std::exception_ptr);
};

/// Waits on a timer that never expires, which the future's continuation cancels. So Asio counts the
/// work, resumes on the right executor, and destroys the handler if its context goes first.
template <class T, class Handler>
class async_wait {
public:
  static void start(Handler handler, future<T> pending) {
    const std::shared_ptr<future_core> core = pending.state_;
    const auto executor = timer_executor(asio::get_associated_executor(handler));
    const auto alarm = std::make_shared<timer>(executor, timer::time_point::max());
    if (!is_thread_safe(context_of(executor)))
      throw error{errc::invalid_argument, "troupe's threads cannot wake a context that was made "
                                          "with ASIO_CONCURRENCY_HINT_UNSAFE"};
    // Services shut down newest first, so the gate closes before the timer's queue is emptied.
    const auto gate = asio::use_service<context_gate>(context_of(executor)).shared_key;

    job ring{[gate, weak = std::weak_ptr{alarm}] {
      gate->if_open([&] {
        if (const auto waiting = weak.lock())
          waiting->cancel();
      });
    }};

    if (auto slot = asio::get_associated_cancellation_slot(handler); slot.is_connected())
      slot.assign([weak = std::weak_ptr{core}](asio::cancellation_type kind) {
        if (const auto waited = weak.lock(); waited && kind != asio::cancellation_type::none)
          waited->cancel();
      });

    alarm->async_wait(async_wait{std::move(handler), std::move(pending), alarm});
    if (core->ready())
      ring();
    else
      core->then(std::move(ring));
  }

  using executor_type = asio::associated_executor_t<Handler>;
  executor_type get_executor() const noexcept { return asio::get_associated_executor(handler_); }

  using allocator_type = asio::associated_allocator_t<Handler>;
  allocator_type get_allocator() const noexcept { return asio::get_associated_allocator(handler_); }

  void operator()(asio::error_code) {
    asio::get_associated_cancellation_slot(handler_).clear();
    alarm_.reset();
    const std::exception_ptr failure =
        answer_.error() != nullptr ? std::make_exception_ptr(*answer_.error()) : nullptr;
    if constexpr (std::is_void_v<T>) {
      std::move(handler_)(failure);
    } else {
      using value = typename async_traits<T>::value;
      std::move(handler_)(failure, failure ? value{} : value(answer_.get()));
    }
  }

private:
  /// The executor of `use_future` has no context to hold a timer.
  static auto timer_executor(const executor_type& own) {
    if constexpr (asio::execution::is_executor_v<executor_type> &&
                  !asio::can_query_v<executor_type, asio::execution::context_t>)
      return asio::system_executor{};
    else
      return own;
  }

  template <class Executor>
  static asio::execution_context& context_of(const Executor& executor) {
    if constexpr (asio::execution::is_executor_v<Executor>)
      return asio::query(executor, asio::execution::context);
    else
      return executor.context();
  }

  using timer = typename asio::steady_timer::rebind_executor<decltype(timer_executor(
      std::declval<executor_type>()))>::other;

  async_wait(Handler handler, future<T> answer, std::shared_ptr<timer> alarm)
      : handler_(std::move(handler)), answer_(std::move(answer)), alarm_(std::move(alarm)) {}

  Handler handler_;
  future<T> answer_;
  std::shared_ptr<timer> alarm_;
};

} // namespace detail

/// Waits for `pending` with any Asio completion token. The signature is
/// `void(std::exception_ptr, T)`, where the exception is the future's `troupe::error`. There is no
/// `T` for `future<void>`, and it is a `std::optional` if `T` has no default constructor.
///
/// The handler runs on its associated executor, never inside this call, and counts as that
/// executor's work meanwhile. Any kind of cancellation on its slot acts as `future::cancel`. If the
/// executor's context is destroyed first, so is the handler, and the future is dropped.
/// Throws `invalid_argument` if `pending` is empty or has a continuation, or if the context takes
/// no locks.
template <class T, asio::completion_token_for<typename detail::async_traits<T>::signature> Token>
auto async(future<T> pending, Token&& token) {
  if (!pending.valid() || pending.has_continuation())
    throw error{errc::invalid_argument, "cannot wait for a future that is empty or already used"};
  return asio::async_initiate<Token, typename detail::async_traits<T>::signature>(
      []<class Handler>(Handler handler, future<T> answer) {
        detail::async_wait<T, Handler>::start(std::move(handler), std::move(answer));
      },
      token, std::move(pending));
}

#ifdef ASIO_HAS_CO_AWAIT
/// `async` with `asio::use_awaitable`.
template <class T>
auto async(future<T> pending) {
  return async(std::move(pending), asio::use_awaitable);
}
#endif

} // namespace troupe
