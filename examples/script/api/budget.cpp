#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"

namespace script {
namespace {

int budget_name(lua_State* lua) {
  const std::string name = self<budget>(lua)->handle.name();
  lua_pushlstring(lua, name.data(), name.size());
  return 1;
}

int budget_set_limit(lua_State* lua) {
  const auto tenant = self<budget>(lua);
  const troupe::memory_size limit = argument{lua, 2, "the limit"}.limit();
  if (const argument guaranteed{lua, 3, "the guaranteed share"})
    tenant->handle.set_limit(limit, guaranteed.limit());
  else
    tenant->handle.set_limit(limit);
  return 0;
}

int budget_reserve(lua_State* lua) {
  const auto tenant = self<budget>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  const troupe::wait_options terms = read_terms(lua, 3);
  return push_request(lua, make_awaitable(tenant->handle.reserve(bytes, terms), push_budget),
                      terms);
}

int budget_resize(lua_State* lua) {
  const auto reservation = self<budget>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  const troupe::wait_options terms = read_terms(lua, 3);
  return push_request(lua, make_awaitable(reservation->handle.resize(bytes, terms), nullptr),
                      terms);
}

int budget_stats(lua_State* lua) {
  const troupe::budget_stats stats = self<budget>(lua)->handle.stats();
  push_counts(lua, {
                       {"limit_bytes", stats.limit_bytes},
                       {"used_bytes", stats.used_bytes},
                       {"peak_used_bytes", stats.peak_used_bytes},
                       {"waiters", stats.waiters},
                       {"guaranteed_bytes", stats.guaranteed_bytes},
                   });
  return 1;
}

} // namespace

int push_budget(lua_State* lua, troupe::budget made) {
  return push(lua, std::make_shared<budget>(budget{std::move(made)}));
}

void define_budget(lua_State* lua) {
  define_kind(lua, budget::kind,
              {
                  {"name", budget_name, 1},
                  {"set_limit", budget_set_limit, 3},
                  {"reserve", budget_reserve, 3},
                  {"resize", budget_resize, 3},
                  {"stats", budget_stats, 1},
                  {"drop", drop<budget>, 1},
              },
              "drop");
}

} // namespace script
