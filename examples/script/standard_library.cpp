#include "examples/script/standard_library.hpp"

#include "examples/script/host.hpp"

#include <algorithm>
#include <initializer_list>

namespace script {
namespace {

/// Puts `replacement` in the place of a library's function, which becomes its upvalue.
void replace(lua_State* lua, const char* library, const char* name, lua_CFunction replacement) {
  lua_getglobal(lua, library);
  lua_getfield(lua, -1, name);
  lua_pushcclosure(lua, replacement, 1);
  lua_setfield(lua, -2, name);
  lua_pop(lua, 1);
}

int call_original(lua_State* lua) {
  return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

/// `load` or `loadfile`, whose mode is the argument at `Mode`.
template <int Mode>
int load_text(lua_State* lua) {
  lua_settop(lua, std::max(lua_gettop(lua), Mode));
  lua_pushliteral(lua, "t");
  lua_replace(lua, Mode);
  return call_original(lua);
}

int count_results(lua_State* lua, int /*status*/, lua_KContext /*context*/) {
  return lua_gettop(lua) - 1;
}

int do_text_file(lua_State* lua) {
  lua_settop(lua, 1);
  if (luaL_loadfilex(lua, luaL_optstring(lua, 1, nullptr), "t") != LUA_OK)
    return lua_error(lua);
  lua_callk(lua, 0, LUA_MULTRET, 0, count_results);
  return count_results(lua, LUA_OK, 0);
}

int unless_spawned(lua_State* lua) {
  if (lua_State* thread = lua_tothread(lua, 1); thread != nullptr && scheduler::owns(thread))
    return luaL_error(lua, "only troupe may resume or close the main chunk or a spawned coroutine");
  return call_original(lua);
}

/// Lua 5.4.4 does not count nested calls of `coroutine.close` towards its limit on the C stack.
int close_coroutine(lua_State* lua) {
  constexpr int deepest = 20;
  static int depth = 0;
  struct level {
    level() { ++depth; }
    ~level() { --depth; }
  } const nested;
  return depth > deepest ? luaL_error(lua, "C stack overflow") : unless_spawned(lua);
}

int exit_script(lua_State* lua) {
  const lua_Integer status =
      lua_isboolean(lua, 1) ? lua_toboolean(lua, 1) == 0 : luaL_optinteger(lua, 1, success);
  luaL_argcheck(lua, status >= 0 && status <= 255, 1, "not from 0 to 255");
  host::of(lua).exit(static_cast<int>(status));
}

int open_traceback(lua_State* lua) {
  luaopen_debug(lua);
  lua_newtable(lua);
  lua_getfield(lua, -2, "traceback");
  lua_setfield(lua, -2, "traceback");
  return 1;
}

} // namespace

void open_standard_library(lua_State* lua) {
  for (const auto& [name, open] : std::initializer_list<luaL_Reg>{
           {LUA_GNAME, luaopen_base},
           {LUA_COLIBNAME, luaopen_coroutine},
           {LUA_DBLIBNAME, open_traceback},
           {LUA_IOLIBNAME, luaopen_io},
           {LUA_MATHLIBNAME, luaopen_math},
           {LUA_OSLIBNAME, luaopen_os},
           {LUA_STRLIBNAME, luaopen_string},
           {LUA_TABLIBNAME, luaopen_table},
           {LUA_UTF8LIBNAME, luaopen_utf8},
       }) {
    luaL_requiref(lua, name, open, 1);
    lua_pop(lua, 1);
  }
  replace(lua, LUA_GNAME, "load", load_text<3>);
  replace(lua, LUA_GNAME, "loadfile", load_text<2>);
  replace(lua, LUA_GNAME, "dofile", do_text_file);
  replace(lua, LUA_COLIBNAME, "resume", unless_spawned);
  replace(lua, LUA_COLIBNAME, "close", close_coroutine);
  replace(lua, LUA_OSLIBNAME, "exit", exit_script);
}

} // namespace script
