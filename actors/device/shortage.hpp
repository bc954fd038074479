#pragma once

#include "actors/shared/runtime_state.hpp"

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace troupe::detail {

/// Why a request cannot be served now. Most are waited out, so the message is made only on demand.
struct shortage {
  enum cause_type {
    other,
    fragmented,  ///< There are bytes enough, and the report says what holds the rest.
    by_driver,   ///< The limit has room, and nothing says when the driver will.
    by_paging,   ///< Regions are on their way out.
    by_commands, ///< The room is kept for the pages of queued commands.
  };

  errc code;
  std::string reason{};
  cause_type cause = other;
};

/// A request is within the limit, but no free range fits it and no whole unit can be had.
shortage fragmentation(heap_layout layout);

/// Writes the errors that say where one kind of a device's memory has gone. The device actor's.
class shortage_report {
public:
  shortage_report(device_state& device, memory_kind kind) noexcept : device_(device), kind_(kind) {}

  /// Lists it among the holders from now on.
  void add_budget(std::weak_ptr<budget_state> made);

  /// "limit 8 GiB, live 7 GiB, ...; largest streams: ...; largest budgets: ...".
  [[nodiscard]] std::string usage_text() const;

  /// The reason in full. @pre The request's own blocks are back in their heaps.
  [[nodiscard]] std::string explain(const shortage& why) const;

  /// `verb` is what was asked for, such as "allocate" or "reserve".
  [[nodiscard]] error refusal(const char* verb, std::size_t bytes, const shortage& why,
                              const std::string& usage_text) const;

private:
  device_state& device_;
  memory_kind kind_;
  std::vector<std::weak_ptr<budget_state>> budgets_;
};

} // namespace troupe::detail
