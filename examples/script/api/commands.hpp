#pragma once

// The methods of a stream that queue a command.

#include "examples/script/api/api.hpp"

namespace script {

int stream_upload(lua_State* lua);
int stream_download(lua_State* lua);
int stream_copy(lua_State* lua);
int stream_fill(lua_State* lua);
int stream_wait(lua_State* lua);
int stream_hold(lua_State* lua);
int stream_submit(lua_State* lua);

/// Defines the handles that they return: marks and holds.
void define_commands(lua_State* lua);

/// Adds a command that was just queued, with these accesses, to the backlog, and pushes its mark.
int push_mark(lua_State* lua, const stream& on, const troupe::mark& queued, backlog::work accesses);

} // namespace script
