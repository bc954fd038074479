#pragma once

#include "troupe/config.hpp"

#include <exception>
#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;
}

namespace troupe::detail {

/// What an exception says of itself, whatever its type.
std::string describe(const std::exception_ptr& thrown);

/// A runtime's own log, which spdlog's global registry never sees. Thread-safe.
class logger {
public:
  explicit logger(const config& settings);
  ~logger();

  void write(log_level level, std::string_view message) const noexcept;

  /// Whether this thread is inside the program's own sink.
  [[nodiscard]] static bool in_hosts_sink() noexcept;

  /// Calls `fn`, and logs what it throws as an error of `who`.
  template <class Fn>
  void guard(std::string_view who, Fn&& fn) const noexcept {
    try {
      fn();
    } catch (...) {
      write(log_level::error, std::string{who} + " threw: " + describe(std::current_exception()));
    }
  }

private:
  std::unique_ptr<spdlog::logger> log_;
};

} // namespace troupe::detail
