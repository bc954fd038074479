#pragma once

// How C++ functions are offered to Lua, and how their exceptions become its errors.

#include <lua.hpp>

#include <initializer_list>
#include <stdexcept>
#include <string>

namespace script {

/// A wait that nothing but the script could end.
class deadlock : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& cause);

struct function {
  static constexpr int any_number = -1;

  const char* name;
  lua_CFunction body; ///< May throw.
  int most_arguments; ///< A method's `self` counts.
};

/// Adds functions to the table on top of the stack. Errors call them `prefix` and their name.
void add_functions(lua_State* lua, const std::string& prefix,
                   std::initializer_list<function> functions);

/// Calls `body`, and raises what it throws as an error with a `code` and a `message`.
/// @pre Lua is running a function from `add_functions`, or its continuation.
int guarded(lua_State* lua, lua_CFunction body);

/// "file:line" of the innermost Lua code on a coroutine's stack. Empty if there is none.
std::string current_line(lua_State* coroutine);

} // namespace script
