#pragma once

#include "actors/device/paging/victims.hpp"

#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace troupe::detail {

/// Evicts regions for whoever wants room. The device actor's.
///
/// An eviction is one step: all its victims are idle and clean, so they go, and the asker takes the
/// room before anyone else can. Until then it evicts nothing. It **claims** the victims, which lets
/// only a few more commands pin them, and has those that have changed saved. Any news begins a
/// **round**, in which every asker tries again. A claim that is not renewed in a round lapses once
/// its region's saves have ended, so an asker that goes leaves nothing behind.
class evictor {
public:
  /// How many more commands may pin what has been claimed.
  static constexpr std::uint8_t ration = 16;

  evictor(device_state& device, region_table& regions, use_forecast& forecast)
      : device_(device), regions_(regions), forecast_(forecast) {}

  relief make_room(const room_wanted& wanted);

  /// Evicts what it can of `groups`, which are numbers in that region, and leaves the rest in the
  /// list. Adds to `bytes`.
  relief evict_some(paged_region& region, std::vector<std::uint64_t>& groups, claimant by,
                    std::size_t& bytes);

  /// Whether a demand must stay back for somebody's claim.
  [[nodiscard]] bool must_yield(const page_demand& demand, claimant asker) const noexcept;

  /// Lets more commands pin what is claimed.
  void renew_rations() noexcept;

  void saved(detail::saved& news);

  void note_news() noexcept { has_news_ = true; }
  [[nodiscard]] bool has_news() const noexcept { return has_news_; }
  [[nodiscard]] bool is_anyone_waiting() const noexcept { return !awaited_scopes_.empty(); }
  [[nodiscard]] bool is_room_coming(const budget_state* scope) const noexcept;

  void begin_round() noexcept;
  void end_round() noexcept;

  /// Why the last save failed, unless one has succeeded since.
  [[nodiscard]] const std::optional<error>& save_failure() const noexcept { return save_failure_; }
  [[nodiscard]] std::vector<eviction_info> history() const {
    return {history_.begin(), history_.end()};
  }

private:
  relief wait_for(const std::vector<page_group*>& victims, const room_wanted& wanted);
  bool try_evict(const std::vector<page_group*>& victims, const room_wanted& wanted,
                 std::size_t& bytes);
  void claim(pinnable& wanted, pin_count& pins, claimant by) const noexcept;
  void save_idle(const std::vector<page_group*>& victims, const room_wanted& wanted);
  void report(const paged_region& region, std::size_t bytes, const std::string& asker);

  device_state& device_;
  region_table& regions_;
  use_forecast& forecast_;
  std::uint64_t round_ = 1;
  std::uint64_t choices_ = 0;
  bool has_news_ = false;
  std::optional<error> save_failure_;
  std::deque<eviction_info> history_;

  // Of this round.
  std::map<std::uint64_t, error> failed_claimants_;
  std::vector<const budget_state*> awaited_scopes_;
  std::vector<region_block*> pinned_by_waiting_tasks_; // To wait for those would be a deadlock.
};

} // namespace troupe::detail
