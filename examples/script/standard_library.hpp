#pragma once

#include <lua.hpp>

namespace script {

/// Opens Lua's own libraries, without the parts by which a mistake could corrupt the process:
/// binary chunks, C modules, and all of `debug` but `traceback`.
void open_standard_library(lua_State* lua);

} // namespace script
