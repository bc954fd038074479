#include "examples/script/api/access.hpp"

#include <spdlog/fmt/fmt.h>

namespace script {
namespace {

using troupe::access_mode;

template <access_mode Mode>
int make_access(lua_State* lua) {
  const argument target{lua, 1, "what it touches"};
  if (!target.is<buffer>() && !target.is<range>() && !target.is<region>())
    target.must_be("a buffer, a range or a region");
  push(lua, std::make_shared<access>(access{Mode}));
  keep_alive(lua, 1);
  return 1;
}

template <class... Target>
troupe::access access_as(access_mode mode, Target&... target) {
  switch (mode) {
  case access_mode::read:
    return troupe::read(target...);
  case access_mode::write:
    return troupe::write(target...);
  case access_mode::overwrite:
    return troupe::overwrite(target...);
  default:
    return troupe::use(target...);
  }
}

} // namespace

void declared_accesses::add(lua_State* lua, int index) {
  const std::string name = fmt::format("argument {}", index - 1);
  const access_mode mode = argument{lua, index, name}.handle<access>()->mode;
  // The backlog would rather miss a deadlock than report a false one, and uses do not conflict.
  const bool is_shared = mode == access_mode::read || mode == access_mode::use;
  std::vector<backlog::resource>& ids = is_shared ? command.reads : command.writes;

  push_kept(lua, index);
  if (const argument target{lua, -1, "the region of " + name}; target.is<region>()) {
    const auto all = target.handle<region>();
    accesses.push_back(access_as(mode, all->handle));
    ids.insert(ids.end(), all->ids.begin(), all->ids.end());
    borrowed.push_back(all);
  } else {
    const operand part{lua, lua_gettop(lua), "the target of " + name};
    accesses.push_back(access_as(mode, part.whole->handle(), part.bytes));
    ids.push_back(part.whole->id);
    borrowed.push_back(part.whole);
  }
  lua_pop(lua, 1);
}

void define_accesses(lua_State* lua) {
  define_kind(lua, access::kind, {});
  add_functions(lua, "troupe.",
                {
                    {"read", make_access<access_mode::read>, 1},
                    {"write", make_access<access_mode::write>, 1},
                    {"overwrite", make_access<access_mode::overwrite>, 1},
                    {"use", make_access<access_mode::use>, 1},
                });
}

} // namespace script
