#pragma once

#include <lua.hpp>

namespace script {

/// What a script knows as a future: one of troupe's, or the results of a coroutine.
class awaitable {
public:
  static constexpr const char* kind = "future";

  virtual ~awaitable() = default;

  [[nodiscard]] virtual bool is_ready() const = 0;
  [[nodiscard]] virtual bool is_from_coroutine() const { return false; }

  /// Completes it with `cancelled` and returns true, unless it was complete.
  virtual bool cancel() = 0;

  /// Pushes its values and returns their number, or throws its error.
  /// @pre It is ready, and this is the first call.
  virtual int take(lua_State* lua) = 0;

  bool taken = false;
};

} // namespace script
