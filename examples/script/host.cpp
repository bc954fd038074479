#include "examples/script/host.hpp"

#include "examples/script/api/api.hpp"
#include "examples/script/source.hpp"
#include "examples/script/standard_library.hpp"

#include <spdlog/fmt/fmt.h>

#include <cstdio>
#include <cstdlib>

namespace script {
namespace {

/// Of Lua's own values, so that a runaway script gets an error rather than the kernel's kill.
constexpr std::size_t most_heap_bytes = std::size_t{1} << 30;

/// Whether it begins with "file:line:", as most of Lua's messages do.
bool names_a_line(std::string_view message) {
  const std::string_view place = message.substr(0, message.find(": "));
  const std::size_t colon = place.find_last_not_of("0123456789");
  return place.size() < message.size() && colon < place.size() - 1 && place[colon] == ':';
}

int call_tostring(lua_State* lua) {
  luaL_tolstring(lua, 1, nullptr);
  return 1;
}

/// Pops an error of any type, whose `__tostring` may fail in turn.
std::string pop_message(lua_State* lua) {
  lua_pushcfunction(lua, call_tostring);
  lua_insert(lua, -2);
  std::string message = lua_pcall(lua, 1, 1, 0) == LUA_OK ? lua_tostring(lua, -1)
                                                          : "an error whose __tostring failed";
  lua_pop(lua, 1);
  return message;
}

std::string describe(lua_State* lua, const scheduler::failure& failed) {
  std::string line = current_line(failed.thread);
  if (line.empty())
    line = failed.spawned_at;
  if (failed.status == LUA_ERRMEM)
    return fmt::format("{}: not enough memory: Lua's values may take up to {}", line,
                       troupe::format_bytes(most_heap_bytes));

  lua_xmove(failed.thread, lua, 1);
  lua_pushvalue(lua, -1);
  lua_xmove(lua, failed.thread, 1); // Its `<close>` variables are given it.
  std::string message = pop_message(lua);
  if (!names_a_line(message))
    message = line + ": " + message;
  luaL_traceback(lua, failed.thread, message.c_str(), 0);
  message = pop_message(lua);
  return failed.spawned_at.empty() ? message : message + "\n\tspawned at " + failed.spawned_at;
}

/// Sets `arg`, and pushes the arguments as the main chunk's.
void push_arguments(lua_State* lua, std::span<char* const> command) {
  lua_newtable(lua);
  for (lua_Integer position = 0; const char* word : command) {
    lua_pushstring(lua, word);
    lua_rawseti(lua, -2, position++);
  }
  lua_setglobal(lua, "arg");
  luaL_checkstack(lua, static_cast<int>(command.size()) + LUA_MINSTACK, "too many arguments");
  for (const char* word : command.subspan(1))
    lua_pushstring(lua, word);
}

} // namespace

host& host::of(lua_State* lua) {
  void* self = nullptr;
  lua_getallocf(lua, &self);
  return *static_cast<host*>(self);
}

exit_code host::run(std::span<char* const> command) {
  command_ = command;
  source_ = read_source(command.front());
  lua_State* lua = lua_newstate(reallocate, this);
  if (lua == nullptr)
    throw std::bad_alloc{};
  lua_setwarnf(lua, warn, this);

  lua_pushcfunction(lua, [](lua_State* main) {
    try {
      of(main).load_and_run(main);
    } catch (const std::exception& why) {
      of(main).fail(why.what());
    }
    return 0;
  });
  if (lua_pcall(lua, 0, 0, 0) != LUA_OK)
    fail(fmt::format("{}: {}", command.front(), pop_message(lua)));

  closing_ = true;
  session_.backlog().release_holds();
  lua_close(lua);
  return status_;
}

void host::exit(int status) {
  session_.shut_down();
  std::exit(status == success ? status_ : status);
}

void* host::reallocate(void* self, void* block, std::size_t old_bytes, std::size_t bytes) {
  std::size_t& heap_bytes = static_cast<host*>(self)->heap_bytes_;
  const std::size_t others = heap_bytes - (block != nullptr ? old_bytes : 0);
  if (bytes == 0) {
    std::free(block);
    heap_bytes = others;
    return nullptr;
  }
  void* moved = bytes <= most_heap_bytes - others ? std::realloc(block, bytes) : nullptr;
  if (moved != nullptr)
    heap_bytes = others + bytes;
  return moved;
}

void host::warn(void* self, const char* piece, int is_continued) {
  host& warned = *static_cast<host*>(self);
  warned.warning_ += piece;
  if (is_continued != 0)
    return;
  const std::string message = std::exchange(warned.warning_, {});
  if (message.starts_with("error in __gc")) // Lua makes no more of it than a warning.
    warned.fail(message);
  else if (!message.starts_with('@'))
    complain("warning: " + message);
}

void host::load_and_run(lua_State* lua) {
  open_standard_library(lua);
  open_troupe(lua);

  const std::string file = command_.front();
  const std::string chunk_name = file == "-" ? "=stdin" : '@' + file;
  if (luaL_loadbufferx(lua, source_.data(), source_.size(), chunk_name.c_str(), "t") != LUA_OK) {
    const std::string message = pop_message(lua);
    return fail(names_a_line(message) ? message : fmt::format("{}: {}", file, message));
  }

  push_arguments(lua, command_);
  scheduler_.spawn(lua);
  if (const std::optional<scheduler::failure> failed = scheduler_.run(lua)) {
    fail(describe(lua, *failed));
    session_.backlog().release_holds();
    lua_resetthread(failed->thread);
  }
}

void host::fail(std::string_view message) {
  status_ = script_failed;
  complain(message);
}

void complain(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("troupe-script: {}\n", message).c_str(), stderr);
}

} // namespace script
