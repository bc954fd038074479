#include "examples/script/binding/argument.hpp"

#include "troupe/saturating_time.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace script {
namespace {

std::string with_article(std::string_view kind) {
  return fmt::format("{} {}", kind.starts_with('a') ? "an" : "a", kind);
}

} // namespace

argument::argument(lua_State* lua, int index, std::string name)
    : lua_(lua), index_(lua_absindex(lua, index)), name_(std::move(name)) {}

bool argument::boolean() const {
  if (!has_type(LUA_TBOOLEAN))
    must_be("true or false");
  return lua_toboolean(lua_, index_) != 0;
}

lua_Integer argument::integer(lua_Integer least, lua_Integer most) const {
  int is_whole = 0;
  const lua_Integer value = lua_tointegerx(lua_, index_, &is_whole);
  if (!has_type(LUA_TNUMBER) || is_whole == 0 || value < least || value > most)
    must_be(fmt::format("a whole number from {} to {}", least, most));
  return value;
}

float argument::real() const {
  const lua_Number value = lua_tonumber(lua_, index_);
  if (!has_type(LUA_TNUMBER) ||
      (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max()))
    must_be("a number that fits in a float");
  return static_cast<float>(value);
}

std::chrono::nanoseconds argument::seconds() const {
  const std::chrono::duration<double> value{lua_tonumber(lua_, index_)};
  if (!has_type(LUA_TNUMBER) || !(value.count() >= 0))
    must_be("a number of seconds, from 0 up");
  return troupe::saturating_duration{value};
}

std::string_view argument::text() const {
  if (!has_type(LUA_TSTRING))
    must_be("a string");
  std::size_t length = 0;
  const char* first = lua_tolstring(lua_, index_, &length);
  return {first, length};
}

std::string argument::path() const {
  if (text().find('\0') != std::string_view::npos)
    refuse(name_ + " has a zero byte");
  return std::string{text()};
}

std::size_t argument::bytes() const {
  if (has_type(LUA_TSTRING) && text().find('%') != std::string_view::npos)
    must_be("bytes rather than a share");
  return limit().bytes_of(0);
}

troupe::memory_size argument::limit() const {
  if (has_type(LUA_TSTRING))
    return troupe::memory_size::parse(text());
  int is_whole = 0;
  const lua_Integer value = lua_tointegerx(lua_, index_, &is_whole);
  if (is_whole == 0 || value < 0)
    must_be(R"(a whole number of bytes from 0 to 2^63-1, or text such as "2MiB")");
  return static_cast<std::size_t>(value);
}

void argument::for_each(const std::function<void(const argument&)>& visit) const {
  const auto length = static_cast<lua_Integer>(lua_rawlen(lua_, index_));
  for (lua_pushnil(lua_); lua_next(lua_, index_) != 0; lua_pop(lua_, 1)) {
    const lua_Integer position = lua_isinteger(lua_, -2) != 0 ? lua_tointeger(lua_, -2) : 0;
    if (position < 1 || position > length)
      refuse(fmt::format("{} must be a list with no gaps, but one key is {}", name_,
                         argument{lua_, -2, {}}.description()));
  }
  for (lua_Integer position = 1; position <= length; ++position) {
    lua_rawgeti(lua_, index_, position);
    visit({lua_, -1, fmt::format("element {} of {}", position, name_)});
    lua_pop(lua_, 1);
  }
}

void argument::allow_options(std::initializer_list<std::string_view> keys) const {
  if (!*this)
    return;
  if (!has_type(LUA_TTABLE))
    must_be("a table");
  for (lua_pushnil(lua_); lua_next(lua_, index_) != 0; lua_pop(lua_, 1)) {
    const argument key{lua_, -2, {}};
    if (!key.has_type(LUA_TSTRING) || std::ranges::find(keys, key.text()) == keys.end())
      refuse(
          fmt::format("{} is not one of {}: {}", key.description(), name_, fmt::join(keys, ", ")));
  }
}

argument argument::option(const char* key) const {
  luaL_checkstack(lua_, LUA_MINSTACK, nullptr);
  if (*this)
    lua_getfield(lua_, index_, key);
  else
    lua_pushnil(lua_);
  return {lua_, -1, key};
}

void argument::must_be(std::string_view expected) const {
  refuse(fmt::format("{} must be {}, not {}", name_, expected, description()));
}

std::shared_ptr<void> argument::object(const char* kind) const {
  if (!is_handle(lua_, index_, kind))
    must_be(with_article(kind));
  std::shared_ptr<void> shared = object_of(lua_, index_);
  if (shared == nullptr)
    refuse(fmt::format("{} was {}", name_, drop_reason_of(lua_, index_)));
  return shared;
}

std::string argument::description() const {
  constexpr std::size_t longest_quote = 40;
  switch (lua_type(lua_, index_)) {
  case LUA_TNONE:
  case LUA_TNIL:
    return "nil";
  case LUA_TBOOLEAN:
    return boolean() ? "true" : "false";
  case LUA_TNUMBER:
    return lua_isinteger(lua_, index_) != 0 ? fmt::to_string(lua_tointeger(lua_, index_))
                                            : fmt::to_string(lua_tonumber(lua_, index_));
  case LUA_TSTRING:
    return text().size() <= longest_quote ? fmt::format(R"("{}")", text()) : "a long string";
  case LUA_TUSERDATA:
    if (luaL_getmetafield(lua_, index_, "__name") == LUA_TSTRING)
      return with_article(lua_tostring(lua_, -1));
    return "a userdata";
  default:
    return fmt::format("a {}", luaL_typename(lua_, index_));
  }
}

void check_self(lua_State* lua, const char* kind) {
  if (!is_handle(lua, 1, kind))
    refuse(fmt::format("call it on a {}, with a colon", kind));
}

} // namespace script
