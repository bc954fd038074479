#pragma once

// `troupe.read` and its like, for what a command touches besides its operands.

#include "examples/script/api/api.hpp"

#include <vector>

namespace script {

/// Its handle keeps alive that of the buffer, range or region that it is of.
struct access {
  static constexpr const char* kind = "access";
  troupe::access_mode mode;
};

/// What one command declares, to troupe and to the backlog.
struct declared_accesses {
  /// Adds an argument, which must be an access.
  void add(lua_State* lua, int index);

  std::vector<troupe::access> accesses{};
  backlog::work command{};
  std::vector<std::shared_ptr<void>> borrowed{}; ///< What `accesses` refer to.
};

/// Defines the kind, and adds the functions that make one to the table on top of the stack.
void define_accesses(lua_State* lua);

} // namespace script
