#pragma once

#include "actors/device/paging/evictor.hpp"
#include "actors/device/paging/sparse_table.hpp"

#include <chrono>
#include <map>
#include <memory>

namespace troupe::detail {

/// How long an allocation waits for other commands to unpin what it would evict. They may be
/// waiting for it in turn, in a way that troupe cannot see.
inline constexpr std::chrono::seconds longest_wait_for_pins{5};

/// Brings in what commands, holds and restores need, and what queued commands will need next. The
/// device actor's.
///
/// A request has no pins while it lacks room, so none waits for another that is waiting too. One
/// that cannot get room lets the rest pass. They belong to admitted work, and pass the waiters.
class page_requests {
public:
  page_requests(device_state& device, admission& accounts, page_mapper& mapper,
                region_table& regions, sparse_table& sparse, use_forecast& forecast,
                evictor& evictions) noexcept
      : device_(device), accounts_(accounts), mapper_(mapper), regions_(regions), sparse_(sparse),
        forecast_(forecast), evictor_(evictions) {}

  void add(std::unique_ptr<page_request> request);
  void add(evict_region request);
  void begin_eviction(std::uint64_t number);
  void end_hold(const page_demand& held) noexcept;

  /// Lets go of those that have been cancelled, whose blocks may be about to go.
  void forget_answered() noexcept;

  /// Takes each as far as it can go. Returns false if it must be called again when a borrowed heap
  /// is back.
  bool serve();

  /// Whether one is waiting for the device's memory.
  [[nodiscard]] bool is_short() const noexcept { return is_short_; }

  /// When `serve` must be called again, whatever else happens.
  [[nodiscard]] instant next_due() const noexcept { return next_due_; }

  /// From now on only commands are served, and only if that needs nothing of the program.
  void begin_shutdown() noexcept { is_closing_ = true; }
  void fail_all(const error& why) noexcept;

private:
  struct waiting {
    std::unique_ptr<page_request> request;
    std::uint64_t number;
    instant since = instant::clock::now();
    instant stuck_since = instant::max(); ///< With too little that can be evicted.
    bool has_pins = false;
    bool has_repacked = false;
    bool was_reported = false;
    bool was_warned_of = false;
  };

  struct eviction {
    evict_region request;
    std::optional<std::vector<std::uint64_t>> groups{}; ///< Those left, once it has begun.
    std::size_t bytes = 0;
  };

  /// The bytes of some groups, for the device and for each budget.
  struct charges {
    explicit charges(const std::vector<page_group*>& groups);

    std::size_t total_bytes = 0;
    std::vector<std::pair<budget_state*, std::size_t>> by_budget;
  };

  enum class step { done, waits, borrowed_heap };

  // In page_requests.cpp.
  void serve_evictions();
  bool advance(eviction& next, claimant as);
  step advance(waiting& next, claimant as);
  [[nodiscard]] std::optional<error> refusal_of(const waiting& next, const page_needs& needs) const;
  [[nodiscard]] bool follows_eviction(const waiting& next) const noexcept;
  step wait_for_room(waiting& next, const page_needs& needs, const room_wanted& wanted,
                     const relief& got);
  step wait(waiting& next, std::string_view obstacle);
  step refuse(waiting& next, const error& why) noexcept;
  step grant(waiting& next, const page_needs& needs);
  void set_pins(waiting& next, bool wanted) noexcept;
  void renew_rations_if_due(bool is_any_yielding) noexcept;
  void wake_by(instant due) noexcept { next_due_ = std::min(next_due_, due); }

  // In page_requests_room.cpp.
  [[nodiscard]] std::optional<error> never_fits(const page_demand& demand, const page_needs& needs,
                                                const std::string& asker) const;
  relief bring_in(const page_needs& needs, room_wanted& wanted, bool may_evict);
  relief make_room_in_budgets(const charges& needed, room_wanted& wanted, bool may_evict);
  relief map(const page_needs& needs, const charges& needed, room_wanted& wanted, bool may_evict);
  bool prefetch();

  device_state& device_;
  admission& accounts_;
  page_mapper& mapper_;
  region_table& regions_;
  sparse_table& sparse_;
  use_forecast& forecast_;
  evictor& evictor_;
  std::map<std::pair<std::int64_t, std::uint64_t>, waiting> waiting_; // The first is served first.
  std::map<std::uint64_t, eviction> evictions_;                       // By number.
  bool is_closing_ = false;

  // What the last `serve` found.
  bool is_short_ = false;
  bool is_any_yielding_ = false;
  bool driver_refused_ = false;
  instant next_due_ = instant::max();

  instant renew_at_ = instant::max();
  std::chrono::milliseconds renew_after_{};
  instant quiet_until_{}; // No warning comes sooner.
};

/// How many commands with pages may come before one on its stream, for it to evict. Any sooner, the
/// best victims would still be in use.
inline constexpr std::size_t eviction_window = 2;

/// What errors and reports say that a demand is for: `the region "llama"`.
std::string regions_of(const page_demand& demand);

} // namespace troupe::detail
