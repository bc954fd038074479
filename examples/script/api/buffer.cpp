#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"
#include "examples/script/host.hpp"

#include <algorithm>

namespace script {
namespace {

/// The collector sees only a small handle, and would let gigabytes of garbage pile up.
void tell_collector_of(lua_State* lua, std::size_t bytes) {
  const auto kib = static_cast<int>(std::min<std::size_t>(bytes >> 10, 1 << 20));
  if (kib > 0 && lua_gc(lua, LUA_GCISRUNNING) > 0)
    lua_gc(lua, LUA_GCSTEP, kib);
}

bool is_shortage(const troupe::error& why) {
  return why.code() == troupe::errc::out_of_memory || why.code() == troupe::errc::over_budget ||
         why.code() == troupe::errc::would_block;
}

int buffer_size(lua_State* lua) {
  lua_pushinteger(lua, static_cast<lua_Integer>(self<buffer>(lua)->handle().size()));
  return 1;
}

int buffer_place(lua_State* lua) {
  lua_pushstring(lua, to_string(self<buffer>(lua)->handle().place()).c_str());
  return 1;
}

int buffer_idle(lua_State* lua) {
  return push_future(lua, self<buffer>(lua)->handle().idle());
}

int buffer_range(lua_State* lua) {
  const auto whole = self<buffer>(lua);
  troupe::range bytes{.offset = argument{lua, 2, "the offset"}.bytes()};
  if (const argument count{lua, 3, "the count"})
    bytes.count = count.bytes();
  bytes.count = troupe::read(whole->handle(), bytes).size_bytes(); // Throws if it is outside.
  push(lua, std::make_shared<range>(range{bytes}));
  keep_alive(lua, 1);
  return 1;
}

} // namespace

void define_buffer(lua_State* lua) {
  define_kind(lua, buffer::kind,
              {
                  {"size", buffer_size, 1},
                  {"place", buffer_place, 1},
                  {"idle", buffer_idle, 1},
                  {"range", buffer_range, 3},
                  {"commit", buffer_commit, 3},
                  {"decommit", buffer_decommit, 2},
                  {"committed_bytes", buffer_committed_bytes, 1},
                  {"page_bytes", buffer_page_bytes, 1},
                  {"drop", drop<buffer>, 1},
              },
              "drop");
  define_kind(lua, range::kind, {});
}

int push_buffer(lua_State* lua, troupe::buffer allocated, std::optional<backlog::resource> from) {
  backlog& work = host::of(lua).session().backlog();
  const backlog::resource id = work.make_resource();
  if (from && !allocated.place().on_host())
    work.add({.is_finished = readiness_of(allocated.idle()), .reads = {*from}, .writes = {id}});
  tell_collector_of(lua, allocated.size());
  return push(lua, std::make_shared<buffer>(buffer{std::move(allocated), id}));
}

troupe::buffer allocate_despite_garbage(lua_State* lua,
                                        const std::function<troupe::buffer()>& allocate) {
  try {
    return allocate();
  } catch (const troupe::error& why) {
    if (!is_shortage(why))
      throw;
  }
  collect_garbage(lua);
  return allocate();
}

operand::operand(lua_State* lua, int index, const std::string& name) {
  const argument given{lua, index, name};
  if (given.is<range>()) {
    bytes = given.handle<range>()->bytes;
    push_kept(lua, index);
    whole = argument{lua, -1, "the buffer of " + name}.handle<buffer>();
    lua_pop(lua, 1);
  } else if (given.is<buffer>()) {
    whole = given.handle<buffer>();
    bytes.count = whole->handle().size();
  } else {
    given.must_be("a buffer or a range");
  }
}

} // namespace script
