#pragma once

#include "actors/protocol/waiter.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace troupe::detail {

/// Decides whether a waiter that does not fit holds back the requests behind it.
///
/// It lets them pass until it would fit if all that was granted since it came were gone. From then
/// on only those grants are in its way, and it waits for them. If that gets it nowhere, it gives
/// way again, for twice as long each time. Grants that outlast its patience count as older than it
/// from then on. Its patience doubles too, so no run of grants that each come to an end can starve
/// it.
class hold_back {
public:
  using duration = std::chrono::milliseconds;

  /// How things stand in its budget, or on the device.
  struct outlook {
    std::size_t short_bytes;    ///< Once queued work has finished.
    std::size_t overtaken_by;   ///< What was granted since `since()`, and may yet be dropped.
    bool waits_for_queued_work; ///< Which holds memory that may serve it.
  };

  hold_back(std::uint64_t arrival, duration first) noexcept
      : since_(arrival), patience_(first), respite_(first) {}

  [[nodiscard]] std::uint64_t since() const noexcept { return since_; }

  /// Gives the time until which it holds them back, if it does. `next_grant` is a number that no
  /// grant has had yet.
  std::optional<instant> judge(const outlook& seen, instant now,
                               std::uint64_t next_grant) noexcept {
    if (!holding_ && now < until_)
      return std::nullopt;
    if (seen.short_bytes > seen.overtaken_by) {
      holding_ = false;
      until_ = now;
    } else if (seen.overtaken_by == 0 && !seen.waits_for_queued_work) {
      if (holding_) // They have all gone, and it still does not fit.
        give_way(now);
    } else if (!holding_ || seen.short_bytes < least_short_bytes_) {
      holding_ = true;
      least_short_bytes_ = seen.short_bytes;
      until_ = now + patience_;
    } else if (now >= until_) {
      patience_ = doubled(patience_);
      since_ = next_grant;
      give_way(now);
    }
    return holding_ ? std::optional{until_} : std::nullopt;
  }

private:
  static duration doubled(duration time) noexcept {
    return std::min<duration>(2 * time, std::chrono::years{1});
  }

  void give_way(instant now) noexcept {
    holding_ = false;
    until_ = now + respite_;
    respite_ = doubled(respite_);
  }

  std::uint64_t since_;
  duration patience_;
  duration respite_;
  bool holding_ = false;
  instant until_; // The end of its patience if it is holding them back, or else of their respite.
  std::size_t least_short_bytes_ = 0;
};

} // namespace troupe::detail
