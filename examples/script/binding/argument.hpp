#pragma once

#include "examples/script/binding/handle.hpp"
#include "troupe/memory_size.hpp"

#include <chrono>
#include <functional>
#include <string_view>

namespace script {

/// A value on Lua's stack, with the name that errors call it. Conversions never coerce: they throw
/// `invalid_argument`, saying what was expected and what was there.
class argument {
public:
  argument(lua_State* lua, int index, std::string name);

  /// Whether it is there, and not nil.
  explicit operator bool() const { return !lua_isnoneornil(lua_, index_); }

  [[nodiscard]] bool has_type(int type) const { return lua_type(lua_, index_) == type; }

  template <class T>
  [[nodiscard]] bool is() const {
    return is_handle(lua_, index_, T::kind);
  }

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] lua_Integer integer(lua_Integer least, lua_Integer most) const;
  [[nodiscard]] float real() const;
  [[nodiscard]] std::chrono::nanoseconds seconds() const;

  /// Lent for as long as the value stays on the stack.
  [[nodiscard]] std::string_view text() const;

  /// Text with no zero byte, at which the system would cut it short.
  [[nodiscard]] std::string path() const;

  /// A number of bytes, or text such as "2MiB". Only a limit may be a share, such as "50%".
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] troupe::memory_size limit() const;

  template <class T>
  [[nodiscard]] std::shared_ptr<T> handle() const {
    return std::static_pointer_cast<T>(object(T::kind));
  }

  /// Visits the elements of a table that must be a list.
  void for_each(const std::function<void(const argument& element)>& visit) const;

  /// Checks that this is nil, or a table with no other keys than these.
  void allow_options(std::initializer_list<std::string_view> keys) const;

  /// Pushes one of those options, or nil.
  [[nodiscard]] argument option(const char* key) const;

  [[noreturn]] void must_be(std::string_view expected) const;

private:
  [[nodiscard]] std::shared_ptr<void> object(const char* kind) const;
  [[nodiscard]] std::string description() const;

  lua_State* lua_;
  int index_;
  std::string name_;
};

/// Throws unless the running method was called on a handle of this kind, empty or not.
void check_self(lua_State* lua, const char* kind);

/// The object whose method is running.
template <class T>
std::shared_ptr<T> self(lua_State* lua) {
  check_self(lua, T::kind);
  return argument{lua, 1, std::string{"the "} + T::kind}.handle<T>();
}

/// The `drop` method of a kind.
template <class T>
int drop(lua_State* lua) {
  check_self(lua, T::kind);
  drop_handle(lua, 1);
  return 0;
}

} // namespace script
