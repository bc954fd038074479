// The table `troupe`.

#include "examples/script/api/access.hpp"
#include "examples/script/api/api.hpp"
#include "examples/script/api/commands.hpp"
#include "examples/script/host.hpp"

#include <algorithm>

namespace script {
namespace {

int troupe_configure(lua_State* lua) {
  const argument given{lua, 1, "the settings"};
  if (!given)
    given.must_be("a table");
  given.allow_options({"device", "limit", "pinned_limit", "release_threshold", "max_backlog",
                       "max_staging", "max_waiters", "hold_back_time", "shortcut", "virtual_memory",
                       "caching", "host_limit", "spill_directory"});

  troupe::config settings;
  const auto set_limit = [&](const char* key, troupe::memory_size& setting) {
    if (const argument value = given.option(key))
      setting = value.limit();
  };
  const auto set_bound = [&](const char* key, std::size_t& setting) {
    if (const argument value = given.option(key))
      setting = static_cast<std::size_t>(value.integer(1, 1 << 24));
  };
  const auto set_switch = [&](const char* key, bool& setting) {
    if (const argument value = given.option(key))
      setting = value.boolean();
  };
  if (const argument value = given.option("device"))
    settings.device = value.text();
  set_limit("limit", settings.limit);
  set_limit("pinned_limit", settings.pinned_limit);
  set_limit("host_limit", settings.host_limit);
  if (const argument value = given.option("spill_directory"))
    settings.spill_directory = value.path();
  set_limit("release_threshold", settings.release_threshold);
  set_limit("max_staging", settings.max_staging);
  set_bound("max_backlog", settings.max_backlog);
  set_bound("max_waiters", settings.max_waiters);
  if (const argument value = given.option("hold_back_time"))
    settings.hold_back_time = std::chrono::round<std::chrono::milliseconds>(value.seconds());
  set_switch("shortcut", settings.shortcut);
  set_switch("virtual_memory", settings.virtual_memory);
  set_switch("caching", settings.caching);
  host::of(lua).session().configure(std::move(settings));
  return 0;
}

int troupe_device(lua_State* lua) {
  const argument name{lua, 1, "the name"};
  const troupe::device opened =
      host::of(lua).session().open(name ? std::optional{name.text()} : std::nullopt);

  // Each device has one handle, so that scripts can compare them and use them as keys.
  const std::string key = "device " + to_string(opened.place());
  if (lua_getfield(lua, LUA_REGISTRYINDEX, key.c_str()) == LUA_TNIL) {
    push(lua, std::make_shared<device>(device{opened}));
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, key.c_str());
  }
  return 1;
}

int troupe_devices(lua_State* lua) {
  const std::vector<troupe::place> places = host::of(lua).session().runtime().devices();
  lua_newtable(lua);
  for (lua_Integer position = 1; const troupe::place& each : places) {
    lua_pushstring(lua, to_string(each).c_str());
    lua_rawseti(lua, -2, position++);
  }
  return 1;
}

int troupe_spawn(lua_State* lua) {
  if (const argument body{lua, 1, "the coroutine's body"}; !body.has_type(LUA_TFUNCTION))
    body.must_be("a function");
  push(lua, host::of(lua).scheduler().spawn(lua));
  keep_alive(lua, 1);
  return 1;
}

} // namespace

void open_troupe(lua_State* lua) {
  for (const auto define : {define_budget, define_buffer, define_commands, define_device,
                            define_future, define_region, define_stream})
    define(lua);

  lua_newtable(lua);
  add_functions(lua, "troupe.",
                {
                    {"configure", troupe_configure, 1},
                    {"device", troupe_device, 1},
                    {"devices", troupe_devices, 0},
                    {"spawn", troupe_spawn, function::any_number},
                });
  define_accesses(lua);
  lua_setglobal(lua, "troupe");
}

void push_counts(lua_State* lua,
                 std::initializer_list<std::pair<const char*, std::size_t>> counts) {
  lua_createtable(lua, 0, static_cast<int>(counts.size()));
  for (const auto& [name, count] : counts) {
    lua_pushinteger(lua, static_cast<lua_Integer>(std::min<std::size_t>(count, LUA_MAXINTEGER)));
    lua_setfield(lua, -2, name);
  }
}

} // namespace script
