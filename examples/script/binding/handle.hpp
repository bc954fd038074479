#pragma once

// A handle is a userdata that shares a C++ object, whose type names itself in a static `kind`.
//
// Any call into Lua may run a finalizer that drops a handle, so functions take a share of their
// own. A dropped or collected handle stays, empty, since a finalizer can resurrect it.

#include "examples/script/binding/function.hpp"

#include <memory>

namespace script {

/// Defines a kind of handle. `close`, if any, is the name of the method that `<close>` calls.
void define_kind(lua_State* lua, const char* kind, std::initializer_list<function> methods,
                 const char* close = nullptr);

void push_handle(lua_State* lua, const char* kind, std::shared_ptr<void> object);

/// Pushes a new handle, and returns 1 as a function that returns it must.
template <class T>
int push(lua_State* lua, std::shared_ptr<T> object) {
  push_handle(lua, T::kind, std::move(object));
  return 1;
}

[[nodiscard]] bool is_handle(lua_State* lua, int index, const char* kind);

/// Null if the handle is empty. @pre It is a handle.
[[nodiscard]] std::shared_ptr<void> object_of(lua_State* lua, int index);

/// Empties a handle, if it is not empty, and notes the line. @pre It is a handle.
void drop_handle(lua_State* lua, int index);

/// "dropped at file:line" or "collected". @pre It is an empty handle.
[[nodiscard]] std::string drop_reason_of(lua_State* lua, int index);

/// Makes the handle on top of the stack keep the value at `index` from the collector.
void keep_alive(lua_State* lua, int index);

/// Pushes the value that the handle at `index` keeps alive.
void push_kept(lua_State* lua, int index);

} // namespace script
