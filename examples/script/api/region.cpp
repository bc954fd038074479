#include "examples/script/api/api.hpp"
#include "examples/script/api/future.hpp"
#include "examples/script/host.hpp"

#include <limits>

namespace script {
namespace {

void set_text(lua_State* lua, const char* key, const std::string& text) {
  lua_pushlstring(lua, text.data(), text.size());
  lua_setfield(lua, -2, key);
}

void push_region_stats(lua_State* lua, const troupe::region_stats& stats) {
  push_counts(lua, {
                       {"bytes", stats.bytes},
                       {"resident_bytes", stats.resident_bytes},
                       {"loaded_bytes", stats.loaded_bytes},
                       {"saved_bytes", stats.saved_bytes},
                       {"evicted_bytes", stats.evicted_bytes},
                       {"evictions", stats.evictions},
                   });
}

troupe::eviction read_eviction(const argument& given) {
  if (!given || given.text() == "save")
    return troupe::eviction::save;
  if (given.text() != "discard")
    given.must_be(R"("save" or "discard")");
  return troupe::eviction::discard;
}

troupe::access_mode read_mode(const argument& given) {
  if (!given || given.text() == "write")
    return troupe::access_mode::write;
  if (given.text() == "read")
    return troupe::access_mode::read;
  if (given.text() != "overwrite")
    given.must_be(R"("read", "write" or "overwrite")");
  return troupe::access_mode::overwrite;
}

int push_member(lua_State* lua, region& owner, const std::function<troupe::buffer()>& allocate) {
  troupe::buffer made = allocate_despite_garbage(lua, allocate);
  const backlog::resource id = host::of(lua).session().backlog().make_resource();
  owner.ids.push_back(id);
  return push(lua, std::make_shared<buffer>(buffer{std::move(made), id}));
}

int push_residency(lua_State* lua, troupe::residency held) {
  return push(lua, std::make_shared<residency>(residency{std::move(held)}));
}

/// Moving bytes may take longer than a deadlock takes to be reported.
int push_restore(lua_State* lua, const std::shared_ptr<awaitable>& request,
                 const troupe::wait_options& terms) {
  host::of(lua).session().backlog().add({.is_finished = readiness_of(request)});
  return push_request(lua, request, terms);
}

int region_name(lua_State* lua) {
  const std::string name = self<region>(lua)->handle.name();
  lua_pushlstring(lua, name.data(), name.size());
  return 1;
}

int region_stats(lua_State* lua) {
  push_region_stats(lua, self<region>(lua)->handle.stats());
  return 1;
}

int region_allocate(lua_State* lua) {
  const auto owner = self<region>(lua);
  const std::size_t bytes = argument{lua, 2, "the size"}.bytes();
  return push_member(lua, *owner, [&] { return owner->handle.allocate(bytes); });
}

int region_load(lua_State* lua) {
  const auto owner = self<region>(lua);
  const std::string path = argument{lua, 2, "the path"}.path();
  lua_settop(lua, 3);
  const argument options{lua, 3, "the options"};
  options.allow_options({"offset", "count"});
  troupe::range part;
  if (const argument offset = options.option("offset"))
    part.offset = offset.bytes();
  if (const argument count = options.option("count"))
    part.count = count.bytes();
  return push_member(lua, *owner, [&] { return owner->handle.load(path, part); });
}

int region_evict(lua_State* lua) {
  const auto leaving = self<region>(lua);
  const auto request = make_awaitable(leaving->handle.evict(), push_count);
  host::of(lua).session().backlog().add(
      {.is_finished = readiness_of(request), .follows = leaving->ids});
  return push(lua, request);
}

int region_restore(lua_State* lua) {
  const auto wanted = self<region>(lua);
  const troupe::wait_options terms = read_terms(lua, 2);
  return push_restore(lua, make_awaitable(wanted->handle.restore(terms), nullptr), terms);
}

int region_hold(lua_State* lua) {
  const auto wanted = self<region>(lua);
  if (lua_gettop(lua) == 2 && lua_istable(lua, 2)) { // The mode was left out.
    lua_pushnil(lua);
    lua_insert(lua, 2);
  }
  const troupe::access_mode mode = read_mode({lua, 2, "the mode"});
  const troupe::wait_options terms = read_terms(lua, 3);
  return push_restore(lua, make_awaitable(wanted->handle.hold(mode, terms), push_residency), terms);
}

} // namespace

int device_make_region(lua_State* lua) {
  using priorities = std::numeric_limits<int>;
  const auto owner = self<device>(lua);
  const std::string_view name = argument{lua, 2, "the name"}.text();
  lua_settop(lua, 3);
  const argument options{lua, 3, "the options"};
  options.allow_options({"priority", "budget", "on_eviction"});
  troupe::region_options chosen{.on_eviction = read_eviction(options.option("on_eviction"))};
  if (const argument priority = options.option("priority"))
    chosen.priority = static_cast<int>(priority.integer(priorities::min(), priorities::max()));
  const argument given_budget = options.option("budget");
  const auto charged = given_budget ? given_budget.handle<budget>() : nullptr;
  chosen.budget = charged ? &charged->handle : nullptr;
  const backlog::resource id = host::of(lua).session().backlog().make_resource();
  return push(lua, std::make_shared<region>(region{owner->handle.make_region(name, chosen), {id}}));
}

int device_evictions(lua_State* lua) {
  const std::vector<troupe::eviction_info> latest = self<device>(lua)->handle.evictions();
  lua_newtable(lua);
  for (lua_Integer position = 1; const troupe::eviction_info& each : latest) {
    push_counts(lua, {{"bytes", each.bytes}});
    set_text(lua, "region", each.region);
    set_text(lua, "forced_by", each.forced_by);
    lua_pushnumber(lua, std::chrono::duration<double>{each.at.time_since_epoch()}.count());
    lua_setfield(lua, -2, "at");
    lua_rawseti(lua, -2, position++);
  }
  return 1;
}

void push_paging_stats(lua_State* lua, const troupe::paging_stats& stats) {
  const auto set_count = [lua](const char* key, std::size_t count) {
    push_count(lua, count);
    lua_setfield(lua, -2, key);
  };
  push_region_stats(lua, stats);
  set_count("mapped_bytes", stats.mapped_bytes);
  set_count("host_bytes", stats.host_bytes);
  set_count("spilled_bytes", stats.spilled_bytes);
}

void define_region(lua_State* lua) {
  define_kind(lua, region::kind,
              {
                  {"name", region_name, 1},
                  {"stats", region_stats, 1},
                  {"allocate", region_allocate, 2},
                  {"load", region_load, 3},
                  {"evict", region_evict, 1},
                  {"restore", region_restore, 2},
                  {"hold", region_hold, 3},
                  {"drop", drop<region>, 1},
              },
              "drop");
  define_kind(lua, residency::kind, {{"drop", drop<residency>, 1}}, "drop");
}

} // namespace script
