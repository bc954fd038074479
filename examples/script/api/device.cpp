#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"
#include "examples/script/host.hpp"

#include <limits>

namespace script {
namespace {

void push_memory_stats(lua_State* lua, const troupe::memory_stats& stats) {
  push_counts(lua, {
                       {"limit_bytes", stats.limit_bytes},
                       {"reserved_bytes", stats.reserved_bytes},
                       {"peak_reserved_bytes", stats.peak_reserved_bytes},
                       {"live_bytes", stats.live_bytes},
                       {"pending_bytes", stats.pending_bytes},
                       {"cached_bytes", stats.cached_bytes},
                       {"pending_blocks", stats.pending_blocks},
                       {"promised_bytes", stats.promised_bytes},
                       {"guaranteed_bytes", stats.guaranteed_bytes},
                       {"waiters", stats.waiters},
                       {"driver_calls", stats.driver_calls},
                   });
}

int device_place(lua_State* lua) {
  lua_pushstring(lua, to_string(self<device>(lua)->handle.place()).c_str());
  return 1;
}

int device_make_stream(lua_State* lua) {
  const auto owner = self<device>(lua);
  lua_settop(lua, 2);
  const argument options{lua, 2, "the options"};
  options.allow_options({"name", "priority"});
  troupe::stream_options chosen;
  if (const argument name = options.option("name"))
    chosen.name = name.text();
  if (const argument priority = options.option("priority"))
    chosen.priority = static_cast<int>(priority.integer(0, std::numeric_limits<int>::max()));
  const backlog::resource id = host::of(lua).session().backlog().make_resource();
  return push(lua, std::make_shared<stream>(stream{owner->handle.make_stream(chosen), id}));
}

int device_make_budget(lua_State* lua) {
  const auto owner = self<device>(lua);
  const std::string_view name = argument{lua, 2, "the name"}.text();
  const troupe::memory_size limit = argument{lua, 3, "the limit"}.limit();
  lua_settop(lua, 4);
  const argument options{lua, 4, "the options"};
  options.allow_options({"guaranteed"});
  troupe::budget_options chosen;
  if (const argument guaranteed = options.option("guaranteed"))
    chosen.guaranteed = guaranteed.limit();
  return push_budget(lua, owner->handle.make_budget(name, limit, chosen));
}

int push_pressure(lua_State* lua, troupe::memory_pressure word) {
  push_counts(lua, {{"bytes_short", word.bytes_short}});
  lua_pushboolean(lua, word.over_budget);
  lua_setfield(lua, -2, "over_budget");
  if (word.budget) {
    push_budget(lua, std::move(word.budget));
    lua_setfield(lua, -2, "budget");
  }
  return 1;
}

int device_pressure(lua_State* lua) {
  return push(lua, make_awaitable(self<device>(lua)->handle.pressure(), push_pressure));
}

int device_allocate_pinned(lua_State* lua) {
  const auto owner = self<device>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  return push_buffer(
      lua, allocate_despite_garbage(lua, [&] { return owner->handle.allocate_pinned(bytes); }));
}

int device_sync(lua_State* lua) {
  return push_future(lua, self<device>(lua)->handle.sync());
}

int device_drain(lua_State* lua) {
  return push_future(lua, self<device>(lua)->handle.drain());
}

int device_trim(lua_State* lua) {
  return push_future(lua, self<device>(lua)->handle.trim());
}

int device_stats(lua_State* lua) {
  const troupe::device_stats stats = self<device>(lua)->handle.stats();
  push_memory_stats(lua, stats);
  push_memory_stats(lua, stats.pinned);
  lua_setfield(lua, -2, "pinned");
  push_paging_stats(lua, stats.paging);
  lua_setfield(lua, -2, "paging");
  return 1;
}

} // namespace

void define_device(lua_State* lua) {
  define_kind(lua, device::kind,
              {
                  {"place", device_place, 1},
                  {"make_stream", device_make_stream, 2},
                  {"make_budget", device_make_budget, 4},
                  {"make_region", device_make_region, 3},
                  {"evictions", device_evictions, 1},
                  {"pressure", device_pressure, 1},
                  {"allocate_pinned", device_allocate_pinned, 2},
                  {"sync", device_sync, 1},
                  {"drain", device_drain, 1},
                  {"trim", device_trim, 1},
                  {"stats", device_stats, 1},
              });
}

} // namespace script
