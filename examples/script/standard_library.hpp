#pragma once

#include <lua.hpp>

namespace script {

/// Opens Lua's own libraries. `os.exit` shuts the runtime down first, and `coroutine.resume` and
/// `coroutine.close` refuse the scheduler's coroutines.
void open_standard_library(lua_State* lua);

} // namespace script
