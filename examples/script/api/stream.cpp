#include "examples/script/api/api.hpp"
#include "examples/script/api/commands.hpp"
#include "examples/script/api/future.hpp"

namespace script {
namespace {

int stream_allocate(lua_State* lua) {
  const auto on = self<stream>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  const argument given_budget{lua, 3, "the budget"};
  const auto charged = given_budget ? given_budget.handle<budget>() : nullptr;
  const auto allocate = [&] {
    return charged ? on->handle.allocate(bytes, charged->handle) : on->handle.allocate(bytes);
  };
  return push_buffer(lua, allocate_despite_garbage(lua, allocate), on->id);
}

std::shared_ptr<awaitable> request_one(const stream& on, const argument& size,
                                       const troupe::wait_options& terms) {
  return make_awaitable(on.handle.async_allocate(size.bytes(), terms),
                        [from = on.id](lua_State* lua, troupe::buffer granted) {
                          return push_buffer(lua, std::move(granted), from);
                        });
}

std::shared_ptr<awaitable> request_all(const stream& on, const argument& list,
                                       const troupe::wait_options& terms) {
  std::vector<std::size_t> sizes;
  list.for_each([&](const argument& size) { sizes.push_back(size.bytes()); });
  return make_awaitable(on.handle.async_allocate(sizes, terms),
                        [from = on.id](lua_State* lua, std::vector<troupe::buffer> granted) {
                          lua_newtable(lua);
                          for (lua_Integer position = 1; troupe::buffer & each : granted) {
                            push_buffer(lua, std::move(each), from);
                            lua_rawseti(lua, -2, position++);
                          }
                          return 1;
                        });
}

int stream_async_allocate(lua_State* lua) {
  const auto on = self<stream>(lua);
  lua_settop(lua, 3);
  const argument size{lua, 2, "the size"};
  const argument options{lua, 3, "the options"};
  options.allow_options({"timeout", "priority", "budget"});
  troupe::wait_options terms = read_wait_options(options);
  const argument given_budget = options.option("budget");
  const auto charged = given_budget ? given_budget.handle<budget>() : nullptr;
  terms.budget = charged ? &charged->handle : nullptr;
  const auto request = size.has_type(LUA_TTABLE) ? request_all : request_one;
  return push_request(lua, request(*on, size, terms), terms);
}

int stream_sync(lua_State* lua) {
  return push_future(lua, self<stream>(lua)->handle.sync());
}

int stream_writable(lua_State* lua) {
  return push_future(lua, self<stream>(lua)->handle.writable());
}

int stream_stats(lua_State* lua) {
  const troupe::stream_stats stats = self<stream>(lua)->handle.stats();
  push_counts(lua, {
                       {"unfinished_commands", stats.unfinished_commands},
                       {"staged_bytes", stats.staged_bytes},
                   });
  return 1;
}

} // namespace

void define_stream(lua_State* lua) {
  define_kind(lua, stream::kind,
              {
                  {"allocate", stream_allocate, 3},
                  {"async_allocate", stream_async_allocate, 3},
                  {"allocate_sparse", stream_allocate_sparse, 3},
                  {"upload", stream_upload, 3},
                  {"download", stream_download, 3},
                  {"copy", stream_copy, 3},
                  {"fill", stream_fill, 3},
                  {"submit", stream_submit, function::any_number},
                  {"wait", stream_wait, 2},
                  {"hold", stream_hold, function::any_number},
                  {"sync", stream_sync, 1},
                  {"writable", stream_writable, 1},
                  {"stats", stream_stats, 1},
                  {"drop", drop<stream>, 1},
              },
              "drop");
}

} // namespace script
