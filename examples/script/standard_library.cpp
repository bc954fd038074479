#include "examples/script/standard_library.hpp"

#include "examples/script/host.hpp"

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

/// The scheduler would later resume a coroutine that had moved on or ended without it.
int unless_spawned(lua_State* lua) {
  if (lua_State* thread = lua_tothread(lua, 1); thread != nullptr && scheduler::owns(thread))
    return luaL_error(lua, "only troupe may resume or close the main chunk or a spawned coroutine");
  return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

int exit_script(lua_State* lua) {
  const lua_Integer status =
      lua_isboolean(lua, 1) ? lua_toboolean(lua, 1) == 0 : luaL_optinteger(lua, 1, success);
  luaL_argcheck(lua, status >= 0 && status <= 255, 1, "not from 0 to 255");
  host::of(lua).exit(static_cast<int>(status));
}

} // namespace

void open_standard_library(lua_State* lua) {
  luaL_openlibs(lua);
  replace(lua, LUA_COLIBNAME, "resume", unless_spawned);
  replace(lua, LUA_COLIBNAME, "close", unless_spawned);
  replace(lua, LUA_OSLIBNAME, "exit", exit_script);
}

} // namespace script
