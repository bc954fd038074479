#pragma once

// A contest is a random program in which tenants compete for one device's memory, and no request
// has a timeout. The same seed and devices always give the same one.

#include "tests/model/program.hpp"

#include <chrono>

namespace troupe::model {

/// One that finds nothing to act on does nothing.
enum class action {
  allocate,
  request, ///< With `async_allocate`. With `variant`, whole pages come as two buffers.
  reserve,
  spend,       ///< Allocates in a reservation.
  spend_later, ///< The same, with `async_allocate`.
  spend_all,   ///< Allocates the largest block that a reservation is sure to have.
  grow,
  grow_all, ///< Each of the thread's reservations that is not waiting to.
  shrink,
  empty, ///< Drops a reservation's buffers.
  end,   ///< Drops a reservation, and with `variant` its buffers. A preempted one goes first.
  drop,
  cancel,
  visit, ///< Looks for another tenant's bytes in a buffer, and leaves its own.
  trim,

  // Each of these is alone in its round.

  watch, ///< Asks for word of pressure.
  set_limit,
  hold, ///< A stream finishes no more work. With `variant`, it issues none either.
  release,
};

struct move {
  action what{};
  std::size_t stream = 0;
  std::size_t tenant = none;
  std::size_t pick = 0; ///< Of the thread's buffers, reservations or requests.
  std::size_t bytes = 0;
  std::size_t share_bytes = 0;
  int priority = 0;
  bool variant = false;
};

/// The threads make their moves at the same time. Then all that is due must happen.
struct round {
  std::vector<std::vector<move>> threads;
  bool ends_idle = false; ///< Whether queued work must finish too, unless a stream is held.
};

struct tenant_terms {
  std::size_t limit_bytes = 0;
  std::size_t share_bytes = 0;
};

struct contest {
  /// Too long to run out, so that whoever is held back stays so.
  static constexpr std::chrono::milliseconds endless = std::chrono::hours{1};

  std::uint64_t seed = 0;
  place where;
  bool virtual_memory = true;
  bool caching = true;
  bool shortcut = true;
  bool tight = false;       ///< Whether the device can be full, and not only the budgets.
  bool whole_pages = false; ///< Whether every size is a multiple of `page_bytes`.
  std::size_t page_bytes = 0;
  std::size_t limit_bytes = 0;
  std::size_t release_threshold = 0;
  std::chrono::milliseconds hold_back_time{};
  std::size_t stream_count = 0;
  std::size_t thread_count = 0;
  std::vector<tenant_terms> tenants;
  std::vector<round> rounds;
};

/// It is on one of `devices`.
contest generate_contest(std::uint64_t seed, const std::vector<place>& devices);

std::string to_string(const contest& whole);

} // namespace troupe::model
