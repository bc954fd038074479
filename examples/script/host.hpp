#pragma once

#include "examples/script/scheduler.hpp"
#include "examples/script/session.hpp"

#include <lua.hpp>

#include <span>
#include <string>
#include <string_view>

namespace script {

enum exit_code { success = 0, script_failed = 1, bad_usage = 2 };

/// A Lua state, and the runtime that its script drives. One thread uses it, for one script.
class host {
public:
  explicit host(flags given) : session_(given) {}

  [[nodiscard]] static host& of(lua_State* lua);

  /// Runs a file, which the script's arguments follow. Its failures go to standard error.
  /// Throws `invalid_argument` if it cannot be read.
  [[nodiscard]] exit_code run(std::span<char* const> command);

  /// Ends the process from inside the script.
  [[noreturn]] void exit(int status);

  [[nodiscard]] script::session& session() { return session_; }
  [[nodiscard]] script::scheduler& scheduler() { return scheduler_; }

  /// Whether the script has ended, and only its last finalizers are running.
  [[nodiscard]] bool is_closing() const { return closing_; }

private:
  static void* reallocate(void* self, void* block, std::size_t old_bytes, std::size_t bytes);
  static void warn(void* self, const char* piece, int is_continued);

  void load_and_run(lua_State* lua);
  void fail(std::string_view message);

  script::session session_;
  script::scheduler scheduler_{session_};
  std::span<char* const> command_;
  std::string source_;
  std::size_t heap_bytes_ = 0;
  std::string warning_;
  exit_code status_ = success;
  bool closing_ = false;
};

/// Writes to standard error, after what the script has printed.
void complain(std::string_view message);

} // namespace script
