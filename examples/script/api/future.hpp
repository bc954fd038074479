#pragma once

// Gives troupe's futures to a script.

#include "examples/script/awaitable.hpp"
#include "examples/script/wakeup.hpp"
#include "troupe/future.hpp"
#include "troupe/options.hpp"

#include <functional>
#include <memory>
#include <type_traits>

namespace script {

/// `push_value(lua, value)` pushes the future's value, and returns 1.
template <class T, class Push>
std::shared_ptr<awaitable> make_awaitable(troupe::future<T> pending, Push push_value) {
  class from_troupe final : public awaitable {
  public:
    from_troupe(troupe::future<T> future, Push push) : future_(std::move(future)), push_(push) {}

    [[nodiscard]] bool is_ready() const override { return !future_.valid() || future_.ready(); }
    bool cancel() override { return future_.valid() && future_.cancel(); }

    int take([[maybe_unused]] lua_State* lua) override {
      if constexpr (std::is_void_v<T>) {
        future_.get();
        return 0;
      } else {
        return push_(lua, future_.get());
      }
    }

  private:
    troupe::future<T> future_;
    Push push_;
  };
  pending.on_ready([] { wakeup::instance().notify(); });
  return std::make_shared<from_troupe>(std::move(pending), push_value);
}

int push_future(lua_State* lua, troupe::future<void> pending);
int push_future(lua_State* lua, troupe::future<std::size_t> pending);

/// Pushes the future of a request for memory that was made with these options.
int push_request(lua_State* lua, const std::shared_ptr<awaitable>& request,
                 const troupe::wait_options& options);

/// For the backlog to ask whether it is ready.
std::function<bool()> readiness_of(troupe::future<void> pending);

/// The same for one that the script may drop, and which then counts as ready.
std::function<bool()> readiness_of(const std::shared_ptr<awaitable>& request);

int push_count(lua_State* lua, std::size_t count);

} // namespace script
