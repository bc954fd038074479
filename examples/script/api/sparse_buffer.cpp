// To a script, a sparse buffer is a buffer on which four more methods work.

#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"
#include "examples/script/host.hpp"

namespace script {
namespace {

const troupe::sparse_buffer& sparse_of(const buffer& given) {
  const auto* sparse = std::get_if<troupe::sparse_buffer>(&given.memory);
  if (sparse == nullptr)
    refuse("the buffer is not sparse; make it with stream:allocate_sparse");
  return *sparse;
}

/// The method's first argument: a list of ranges of `whole`.
std::vector<troupe::range> read_ranges(lua_State* lua, const buffer& whole) {
  const argument list{lua, 2, "the ranges"};
  if (!list.has_type(LUA_TTABLE))
    list.must_be("a list");
  std::vector<troupe::range> parts;
  list.for_each([&](const argument& element) {
    if (!element.is<range>() && !element.is<buffer>())
      element.must_be("a range");
    const operand part{lua, lua_gettop(lua), "one of the ranges"};
    if (part.whole->id != whole.id)
      refuse("one of the ranges is of another buffer");
    parts.push_back(part.bytes);
  });
  return parts;
}

} // namespace

int stream_allocate_sparse(lua_State* lua) {
  const auto on = self<stream>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  const argument given_budget{lua, 3, "the budget"};
  troupe::sparse_buffer made =
      given_budget ? on->handle.allocate_sparse(bytes, given_budget.handle<budget>()->handle)
                   : on->handle.allocate_sparse(bytes);
  const backlog::resource id = host::of(lua).session().backlog().make_resource();
  return push(lua, std::make_shared<buffer>(buffer{std::move(made), id}));
}

int buffer_commit(lua_State* lua) {
  const auto whole = self<buffer>(lua);
  const troupe::sparse_buffer& growing = sparse_of(*whole);
  const std::vector<troupe::range> parts = read_ranges(lua, *whole);
  const troupe::wait_options terms = read_terms(lua, 3);
  return push_request(lua, make_awaitable(growing.commit(parts, terms), nullptr), terms);
}

int buffer_decommit(lua_State* lua) {
  const auto whole = self<buffer>(lua);
  sparse_of(*whole).decommit(read_ranges(lua, *whole));
  return 0;
}

int buffer_committed_bytes(lua_State* lua) {
  return push_count(lua, sparse_of(*self<buffer>(lua)).committed_bytes());
}

int buffer_page_bytes(lua_State* lua) {
  return push_count(lua, sparse_of(*self<buffer>(lua)).page_bytes());
}

} // namespace script
