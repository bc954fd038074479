#pragma once

#include "examples/script/awaitable.hpp"
#include "examples/script/session.hpp"

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace script {

/// Runs the main chunk and the coroutines that it spawns, one at a time, until each waits.
class scheduler {
public:
  /// An error that nothing caught. It is on top of the stack of the coroutine that it ended.
  struct failure {
    lua_State* thread;
    int status;
    std::string spawned_at;
  };

  explicit scheduler(script::session& session) : session_(session) {}

  /// Whether a coroutine came from `spawn`, so that nobody else may resume or close it.
  [[nodiscard]] static bool owns(lua_State* thread);

  /// Replaces the stack, which is a function and its arguments, with a coroutine that will call it.
  /// Returns its results, which are good only while that value is kept alive.
  std::shared_ptr<awaitable> spawn(lua_State* lua);

  /// Returns when every coroutine has ended, or at the first that fails.
  [[nodiscard]] std::optional<failure> run(lua_State* lua);

  /// For a C function to return. Calls `then` once `awaited` is ready, or can never be. Other
  /// coroutines run meanwhile if this one can yield to the scheduler.
  int await(lua_State* lua, std::shared_ptr<const awaitable> awaited, lua_KFunction then);

  /// Why a wait can never finish.
  [[nodiscard]] std::string describe_deadlock(lua_State* lua) const;

private:
  class results;

  struct coroutine {
    lua_State* thread;
    int reference; ///< Keeps it from the collector.
    std::string spawned_at;
    std::shared_ptr<results> outcome;
    std::shared_ptr<const awaitable> awaited{};
  };

  [[nodiscard]] std::optional<failure> resume(lua_State* lua, coroutine next);
  [[nodiscard]] bool can_yield(lua_State* lua) const;
  bool wake_ready();
  void wake_deadlocked();

  /// Returns false if `is_done` never will be.
  bool block_until(lua_State* lua, const std::function<bool()>& is_done);

  script::session& session_;
  std::deque<coroutine> runnable_;
  std::vector<coroutine> waiting_;
  std::optional<coroutine> running_;
};

/// Finalizes what is unreachable, unless the script has stopped the collector.
void collect_garbage(lua_State* lua);

} // namespace script
