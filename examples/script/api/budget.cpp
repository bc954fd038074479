#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"

namespace script {
namespace {

int push_reservation(lua_State* lua, troupe::budget granted) {
  return push(lua, std::make_shared<budget>(budget{std::move(granted)}));
}

int budget_reserve(lua_State* lua) {
  const auto tenant = self<budget>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  lua_settop(lua, 3);
  const argument options{lua, 3, "the options"};
  options.allow_options({"timeout", "priority"});
  const troupe::wait_options terms = read_wait_options(options);
  return push_request(lua, make_awaitable(tenant->handle.reserve(bytes, terms), push_reservation),
                      terms);
}

int budget_stats(lua_State* lua) {
  const troupe::budget_stats stats = self<budget>(lua)->handle.stats();
  push_counts(lua, {
                       {"limit_bytes", stats.limit_bytes},
                       {"used_bytes", stats.used_bytes},
                       {"peak_used_bytes", stats.peak_used_bytes},
                       {"waiters", stats.waiters},
                   });
  return 1;
}

} // namespace

void define_budget(lua_State* lua) {
  define_kind(lua, budget::kind,
              {
                  {"reserve", budget_reserve, 3},
                  {"stats", budget_stats, 1},
                  {"drop", drop<budget>, 1},
              },
              "drop");
}

} // namespace script
