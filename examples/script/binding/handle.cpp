#include "examples/script/binding/handle.hpp"

#include "examples/script/host.hpp"

namespace script {
namespace {

// A handle's user values.
constexpr int drop_reason_slot = 1;
constexpr int kept_slot = 2;

std::shared_ptr<void>& share_in(lua_State* lua, int index) {
  return *static_cast<std::shared_ptr<void>*>(lua_touserdata(lua, index));
}

int collect_handle(lua_State* lua) {
  share_in(lua, 1).reset();
  return 0;
}

int close_handle(lua_State* lua) {
  lua_pushvalue(lua, lua_upvalueindex(1));
  lua_pushvalue(lua, 1);
  lua_call(lua, 1, 0);
  return 0;
}

} // namespace

void define_kind(lua_State* lua, const char* kind, std::initializer_list<function> methods,
                 const char* close) {
  luaL_newmetatable(lua, kind);
  lua_pushcfunction(lua, collect_handle);
  lua_setfield(lua, -2, "__gc");

  lua_newtable(lua);
  add_functions(lua, std::string{kind} + ':', methods);
  if (close != nullptr) {
    lua_getfield(lua, -1, close);
    lua_pushcclosure(lua, close_handle, 1);
    lua_setfield(lua, -3, "__close");
  }
  lua_setfield(lua, -2, "__index");
  lua_pop(lua, 1);
}

void push_handle(lua_State* lua, const char* kind, std::shared_ptr<void> object) {
  if (host::of(lua).is_closing()) // Lua would never finalize it.
    throw troupe::error{troupe::errc::shut_down, "the script has ended"};
  new (lua_newuserdatauv(lua, sizeof object, kept_slot)) std::shared_ptr<void>{};
  luaL_setmetatable(lua, kind);
  share_in(lua, -1) = std::move(object);
}

bool is_handle(lua_State* lua, int index, const char* kind) {
  return luaL_testudata(lua, index, kind) != nullptr;
}

std::shared_ptr<void> object_of(lua_State* lua, int index) {
  return share_in(lua, index);
}

void drop_handle(lua_State* lua, int index) {
  if (std::exchange(share_in(lua, index), nullptr) == nullptr)
    return;
  const std::string line = current_line(lua);
  lua_pushstring(lua, (line.empty() ? "dropped" : "dropped at " + line).c_str());
  lua_setiuservalue(lua, index, drop_reason_slot);
}

std::string drop_reason_of(lua_State* lua, int index) {
  const bool dropped = lua_getiuservalue(lua, index, drop_reason_slot) == LUA_TSTRING;
  std::string reason = dropped ? lua_tostring(lua, -1) : "collected";
  lua_pop(lua, 1);
  return reason;
}

void keep_alive(lua_State* lua, int index) {
  lua_pushvalue(lua, index);
  lua_setiuservalue(lua, -2, kept_slot);
}

void push_kept(lua_State* lua, int index) {
  lua_getiuservalue(lua, index, kept_slot);
}

} // namespace script
