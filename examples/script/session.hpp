#pragma once

#include "examples/script/backlog.hpp"
#include "troupe/troupe.hpp"

#include <chrono>
#include <map>
#include <optional>

namespace script {

/// The settings that the command line gave.
struct flags {
  std::optional<troupe::place> device;
  std::optional<troupe::memory_size> limit;
};

/// The one runtime of a script. It starts at first use, so that the script can configure it.
class session {
public:
  /// Throws `invalid_argument` for a bad variable.
  explicit session(flags given);
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session() { shut_down(); }

  /// Starts the runtime, with the variables and then the flags laid over `base`.
  /// Throws `invalid_argument` if it has started already.
  void configure(troupe::config base);

  [[nodiscard]] const troupe::runtime& runtime();

  /// The default device, or the one named.
  [[nodiscard]] troupe::device open(std::optional<std::string_view> name);

  [[nodiscard]] script::backlog& backlog() { return backlog_; }

  [[nodiscard]] bool has_waiters() const;

  /// All that has been loaded, saved or evicted. It rises while regions make room for a request.
  [[nodiscard]] std::uint64_t paged_bytes() const;

  /// How long troupe may itself keep a request waiting, behind another or before it preempts it.
  [[nodiscard]] std::chrono::milliseconds hold_back_time() const { return hold_back_time_; }

  /// Returns once each device's actors have seen all that was sent to them before.
  void flush() const;

  /// Releases every hold, and waits for the commands submitted.
  void shut_down();

private:
  [[nodiscard]] troupe::config settings_over(troupe::config base) const;

  flags flags_;
  std::optional<troupe::runtime> runtime_;
  std::chrono::milliseconds hold_back_time_{};
  std::map<troupe::place, troupe::device> opened_;
  script::backlog backlog_;
};

} // namespace script
