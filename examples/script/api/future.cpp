#include "examples/script/api/future.hpp"

#include "examples/script/api/api.hpp"
#include "examples/script/host.hpp"

#include <limits>

namespace script {
namespace {

int take_result(lua_State* lua) {
  const auto awaited = self<awaitable>(lua);
  if (!awaited->is_ready())
    throw deadlock{host::of(lua).scheduler().describe_deadlock(lua)};
  if (std::exchange(awaited->taken, true))
    refuse("the future was already used");
  return awaited->take(lua);
}

int future_get(lua_State* lua) {
  return host::of(lua).scheduler().await(
      lua, self<awaitable>(lua),
      [](lua_State* resumed, int, lua_KContext) { return guarded(resumed, take_result); });
}

int future_ready(lua_State* lua) {
  lua_pushboolean(lua, self<awaitable>(lua)->is_ready());
  return 1;
}

int future_cancel(lua_State* lua) {
  lua_pushboolean(lua, self<awaitable>(lua)->cancel());
  return 1;
}

int future_drop(lua_State* lua) {
  check_self(lua, awaitable::kind);
  if (const auto pending = std::static_pointer_cast<awaitable>(object_of(lua, 1)))
    pending->cancel(); // A coroutine that waits for it has a share.
  return drop<awaitable>(lua);
}

} // namespace

void define_future(lua_State* lua) {
  define_kind(lua, awaitable::kind,
              {
                  {"get", future_get, 1},
                  {"ready", future_ready, 1},
                  {"cancel", future_cancel, 1},
                  {"drop", future_drop, 1},
              },
              "drop");
}

int push_future(lua_State* lua, troupe::future<void> pending) {
  return push(lua, make_awaitable(std::move(pending), nullptr));
}

int push_future(lua_State* lua, troupe::future<std::size_t> pending) {
  return push(lua, make_awaitable(std::move(pending), push_count));
}

int push_request(lua_State* lua, const std::shared_ptr<awaitable>& request,
                 const troupe::wait_options& options) {
  // One with a timeout ends by itself, and may then let others through.
  if (options.timeout != troupe::wait_options{}.timeout)
    host::of(lua).session().backlog().add({.is_finished = readiness_of(request)});
  return push(lua, request);
}

troupe::wait_options read_wait_options(const argument& options) {
  using priorities = std::numeric_limits<int>;
  troupe::wait_options read;
  if (const argument timeout = options.option("timeout"))
    read.timeout = timeout.seconds();
  if (const argument priority = options.option("priority"))
    read.priority = static_cast<int>(priority.integer(priorities::min(), priorities::max()));
  return read;
}

troupe::wait_options read_terms(lua_State* lua, int index) {
  lua_settop(lua, index);
  const argument options{lua, index, "the options"};
  options.allow_options({"timeout", "priority"});
  return read_wait_options(options);
}

std::function<bool()> readiness_of(troupe::future<void> pending) {
  return [shared = std::make_shared<troupe::future<void>>(std::move(pending))] {
    return shared->ready();
  };
}

std::function<bool()> readiness_of(const std::shared_ptr<awaitable>& request) {
  return [weak = std::weak_ptr{request}] {
    const auto kept = weak.lock();
    return kept == nullptr || kept->is_ready();
  };
}

int push_count(lua_State* lua, std::size_t count) {
  lua_pushinteger(lua, static_cast<lua_Integer>(count));
  return 1;
}

} // namespace script
