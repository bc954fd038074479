#pragma once

#include <asio/awaitable.hpp>
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_awaitable.hpp>

#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

namespace serve {

/// Calls `fn` on one of `workers`, so that the event loop is not held up by parsing, copying or the
/// driver. A cancellation does not cut the wait short, so `fn` may refer to the caller's variables.
/// It must capture only by reference if it is written inside the `co_await`: see docs/asio.md.
template <class Fn>
asio::awaitable<std::invoke_result_t<Fn>> offload(asio::thread_pool& workers, Fn fn) {
  std::optional<std::invoke_result_t<Fn>> result;
  std::exception_ptr failure;
  const auto begin = [&](auto resume) {
    asio::post(workers, [&, resume = std::move(resume)]() mutable {
      try {
        result.emplace(fn());
      } catch (...) {
        failure = std::current_exception();
      }
      asio::post(std::move(resume));
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(begin, asio::use_awaitable);
  if (failure)
    std::rethrow_exception(failure);
  co_return std::move(*result);
}

} // namespace serve
