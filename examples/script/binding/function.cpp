#include "examples/script/binding/function.hpp"

#include "troupe/error.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <new>

namespace script {
namespace {

constexpr int name_upvalue = lua_upvalueindex(1);
constexpr int body_upvalue = lua_upvalueindex(2);
constexpr int most_arguments_upvalue = lua_upvalueindex(3);

/// As `troupe::errc` spells it.
std::string name_of(std::error_code code) {
  if (code == troupe::errc::io_failed)
    return "io_failed";
  std::string name = code.message();
  std::ranges::replace(name, ' ', '_');
  return name;
}

int error_to_string(lua_State* lua) {
  lua_getfield(lua, 1, "message");
  lua_pushliteral(lua, " [");
  lua_getfield(lua, 1, "code");
  lua_pushliteral(lua, "]");
  lua_concat(lua, 4);
  return 1;
}

/// The error may be on either side of the `..`, or on both.
int concatenate_error(lua_State* lua) {
  for (const int side : {1, 2})
    if (luaL_callmeta(lua, side, "__tostring") != 0)
      lua_replace(lua, side);
  lua_concat(lua, 2);
  return 1;
}

bool is_in_finalizer(lua_State* lua) {
  return lua_gc(lua, LUA_GCISRUNNING) < 0;
}

int raise_error(lua_State* lua, const std::string& code, const std::string& cause) {
  const std::string line = current_line(lua);
  const std::string message = fmt::format("{}{}{}: {}", line, line.empty() ? "" : ": ",
                                          lua_tostring(lua, name_upvalue), cause);
  lua_settop(lua, 0);
  lua_createtable(lua, 0, 2);
  lua_pushstring(lua, code.c_str());
  lua_setfield(lua, -2, "code");
  lua_pushlstring(lua, message.data(), message.size());
  lua_setfield(lua, -2, "message");
  if (luaL_newmetatable(lua, "error") != 0) {
    lua_pushcfunction(lua, error_to_string);
    lua_setfield(lua, -2, "__tostring");
    lua_pushcfunction(lua, concatenate_error);
    lua_setfield(lua, -2, "__concat");
  }
  lua_setmetatable(lua, -2);

  if (is_in_finalizer(lua)) // From there, Lua reports only the errors that are strings.
    luaL_tolstring(lua, -1, nullptr);
  return lua_error(lua);
}

int count_arguments_and_call(lua_State* lua) {
  const lua_Integer most = lua_tointeger(lua, most_arguments_upvalue);
  if (most != function::any_number && lua_gettop(lua) > most)
    refuse(fmt::format("too many arguments, by {}", lua_gettop(lua) - most));
  return lua_tocfunction(lua, body_upvalue)(lua);
}

} // namespace

void refuse(const std::string& cause) {
  throw troupe::error{troupe::errc::invalid_argument, cause};
}

void add_functions(lua_State* lua, const std::string& prefix,
                   std::initializer_list<function> functions) {
  for (const function& each : functions) {
    lua_pushstring(lua, (prefix + each.name).c_str());
    lua_pushcfunction(lua, each.body);
    lua_pushinteger(lua, each.most_arguments);
    lua_pushcclosure(
        lua, [](lua_State* caller) { return guarded(caller, count_arguments_and_call); }, 3);
    lua_setfield(lua, -2, each.name);
  }
}

// Lua's own errors and yields are exceptions too, of a private type, and must pass.
int guarded(lua_State* lua, lua_CFunction body) {
  try {
    return body(lua);
  } catch (const troupe::error& why) {
    return raise_error(lua, name_of(why.code()), why.what());
  } catch (const deadlock& why) {
    return raise_error(lua, "deadlock", why.what());
  } catch (const std::bad_alloc&) {
    return raise_error(lua, name_of(troupe::errc::out_of_memory), "the host is out of memory");
  } catch (const std::exception& why) {
    return raise_error(lua, name_of(troupe::errc::driver_failed), why.what());
  }
}

std::string current_line(lua_State* coroutine) {
  lua_Debug frame{};
  for (int level = 0; lua_getstack(coroutine, level, &frame) != 0; ++level) {
    lua_getinfo(coroutine, "Sl", &frame);
    if (frame.currentline > 0)
      return fmt::format("{}:{}", frame.short_src, frame.currentline);
  }
  return {};
}

} // namespace script
