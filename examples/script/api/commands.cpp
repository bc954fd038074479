#include "examples/script/api/commands.hpp"

#include "examples/script/api/access.hpp"
#include "examples/script/api/future.hpp"
#include "examples/script/host.hpp"

#include <spdlog/fmt/fmt.h>

#include <cstring>

namespace script {
namespace {

constexpr std::size_t most_download_bytes = std::size_t{256} << 20;

void add_to_backlog(lua_State* lua, const stream& on, backlog::work command) {
  command.writes.push_back(on.id);
  host::of(lua).session().backlog().add(std::move(command));
}

int push_bytes(lua_State* lua, const std::vector<char>& bytes) {
  lua_pushlstring(lua, bytes.data(), bytes.size());
  return 1;
}

int push_floats(lua_State* lua, const std::vector<char>& bytes) {
  const std::size_t count = bytes.size() / sizeof(float);
  lua_createtable(lua, static_cast<int>(count), 0);
  for (std::size_t index = 0; index < count; ++index) {
    float value = 0;
    std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
    lua_pushnumber(lua, value);
    lua_rawseti(lua, -2, static_cast<lua_Integer>(index) + 1);
  }
  return 1;
}

int mark_finished(lua_State* lua) {
  lua_pushboolean(lua, self<mark>(lua)->handle.finished());
  return 1;
}

int mark_sync(lua_State* lua) {
  return push_future(lua, self<mark>(lua)->handle.sync());
}

int hold_release(lua_State* lua) {
  self<hold>(lua)->release();
  return 0;
}

} // namespace

int stream_upload(lua_State* lua) {
  const auto on = self<stream>(lua);
  const operand to{lua, 2, "the destination"};
  const argument data{lua, 3, "the data"};

  std::vector<float> floats;
  if (data.has_type(LUA_TTABLE))
    data.for_each([&](const argument& element) { floats.push_back(element.real()); });
  else if (!data.has_type(LUA_TSTRING))
    data.must_be("a string or a list of numbers");
  const std::span<const std::byte> bytes = data.has_type(LUA_TTABLE)
                                               ? std::as_bytes(std::span{floats})
                                               : std::as_bytes(std::span{data.text()});
  return push_mark(lua, *on,
                   on->handle.upload(troupe::overwrite(to.whole->handle(), to.bytes), bytes),
                   {.writes = {to.whole->id}});
}

int stream_download(lua_State* lua) {
  const auto on = self<stream>(lua);
  const operand from{lua, 2, "the source"};
  const argument as_floats{lua, 3, "the type"};
  if (as_floats && as_floats.text() != "float")
    as_floats.must_be(R"("float", or nil for a string)");
  if (as_floats && from.bytes.count % sizeof(float) != 0)
    refuse(fmt::format("{} bytes are not a whole number of floats", from.bytes.count));
  if (from.bytes.count > most_download_bytes)
    refuse(fmt::format("a script may download {} at once, not {}; use a range",
                       troupe::format_bytes(most_download_bytes),
                       troupe::format_bytes(from.bytes.count)));

  auto arrival = on->handle.download(troupe::read<char>(from.whole->handle(), from.bytes));
  // There is no mark, and the script may cancel the future while the command goes on.
  add_to_backlog(lua, *on,
                 {.is_finished = readiness_of(on->handle.sync()), .reads = {from.whole->id}});
  return push(lua, make_awaitable(std::move(arrival), as_floats ? push_floats : push_bytes));
}

int stream_copy(lua_State* lua) {
  const auto on = self<stream>(lua);
  const operand to{lua, 2, "the destination"};
  const operand from{lua, 3, "the source"};
  return push_mark(lua, *on,
                   on->handle.copy(troupe::overwrite(to.whole->handle(), to.bytes),
                                   troupe::read(from.whole->handle(), from.bytes)),
                   {.reads = {from.whole->id}, .writes = {to.whole->id}});
}

int stream_fill(lua_State* lua) {
  const auto on = self<stream>(lua);
  const operand to{lua, 2, "the destination"};
  const auto byte = static_cast<std::uint8_t>(argument{lua, 3, "the byte"}.integer(0, 255));
  return push_mark(lua, *on, on->handle.fill(troupe::overwrite(to.whole->handle(), to.bytes), byte),
                   {.writes = {to.whole->id}});
}

int stream_wait(lua_State* lua) {
  const auto on = self<stream>(lua);
  const auto earlier = argument{lua, 2, "what it waits for"}.handle<mark>();
  return push_mark(lua, *on, on->handle.wait(earlier->handle), {.reads = {earlier->id}});
}

int stream_hold(lua_State* lua) {
  const auto on = self<stream>(lua);
  declared_accesses pinned;
  for (int index = 2; index <= lua_gettop(lua); ++index)
    pinned.add(lua, index);
  const auto held = std::make_shared<hold>(current_line(lua));
  push(lua, held); // First, so that no stream is held if this fails.
  const troupe::mark queued =
      on->handle.submit([held](troupe::task&) { held->wait(); }, pinned.accesses);
  pinned.command.is_finished = [queued] { return queued.finished(); };
  pinned.command.held_by = held;
  add_to_backlog(lua, *on, std::move(pinned.command));
  return 1;
}

void define_commands(lua_State* lua) {
  define_kind(lua, mark::kind, {{"finished", mark_finished, 1}, {"sync", mark_sync, 1}});
  define_kind(lua, hold::kind, {{"release", hold_release, 1}}, "release");
}

int push_mark(lua_State* lua, const stream& on, const troupe::mark& queued,
              backlog::work accesses) {
  const backlog::resource id = host::of(lua).session().backlog().make_resource();
  accesses.is_finished = [queued] { return queued.finished(); };
  accesses.writes.push_back(id);
  add_to_backlog(lua, on, std::move(accesses));
  return push(lua, std::make_shared<mark>(mark{queued, id}));
}

} // namespace script
