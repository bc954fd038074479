#pragma once

// How a C function starts a request.

#include "runtime/c_api/arguments.hpp"
#include "runtime/c_api/status.hpp"

#include <memory>
#include <string>
#include <variant>

/// Its future is emptied only by taking its value, so an empty one has succeeded.
struct troupe_future {
  void wait() const {
    const auto outcome = [](const auto& each) -> const troupe::error* {
      if (!each.valid())
        return nullptr;
      each.wait();
      return each.error();
    };
    if (const troupe::error* why = std::visit(outcome, pending))
      throw *why;
  }

  template <class T>
  T take() {
    auto* wanted = std::get_if<troupe::future<T>>(&pending);
    if (wanted == nullptr)
      throw troupe::error{troupe::errc::invalid_argument,
                          "the future is of another kind of request"};
    wait();
    return wanted->get();
  }

  template <class... Results>
  using one_of = std::variant<troupe::future<Results>...>;

  one_of<void, troupe::budget, troupe::memory_pressure, troupe::residency, std::size_t> pending;
  troupe_region held{};      ///< What a residency will be of.
  std::string budget_name{}; ///< What a `troupe_memory_pressure` points to.
};

namespace troupe::detail {

inline wait_options read_options(const troupe_wait_options* options,
                                 size_t options_bytes) noexcept {
  const troupe_wait_options given = copy_in(options, options_bytes);
  wait_options read{.priority = given.priority};
  if (given.has_timeout != 0)
    read.timeout = std::chrono::nanoseconds{given.timeout_ns};
  return read;
}

/// The handle is made first, so that no request takes effect in a call that fails.
template <class Request>
troupe_status start(troupe_future** future, Request request) noexcept {
  return guarded([&] {
    require(future, "future") = nullptr;
    auto made = std::make_unique<troupe_future>();
    made->pending = request();
    *future = made.release();
  });
}

/// With no place for a future, it gives the request's outcome.
template <class Request>
troupe_status start_or_wait(troupe_future** future, Request request) noexcept {
  return future != nullptr ? start(future, request) : guarded([&] { (void)request().get(); });
}

} // namespace troupe::detail
