#pragma once

#include "actors/device/paging/region_table.hpp"
#include "actors/device/paging/room.hpp"
#include "actors/device/paging/use_forecast.hpp"

#include <span>
#include <vector>

namespace troupe::detail {

/// One choice of groups to evict.
///
/// Lower priorities go first. Within one, those that no queued command needs go before the rest,
/// which go from the furthest next use. Of the former, the least recently used region goes first.
///
/// Within a region, a loop loses its end: the group that was used last will be needed last, where
/// plain LRU would reload every layer. But first go those that are in no loop, since they were not
/// used between the last two uses of the newcomer, or else of the group that was used last.
class victim_choice {
public:
  /// What may be chosen. Each includes those before it.
  enum candidates { clean, idle, pinned };

  /// `number` differs for each choice. `spared` are blocks that must stay besides the asker's.
  victim_choice(const region_table& regions, const use_forecast& forecast,
                const room_wanted& wanted, std::uint64_t round, std::uint64_t number,
                std::span<region_block* const> spared);

  /// Empty unless they are enough, or the asker takes less.
  std::vector<page_group*> choose(candidates among);

  /// Whether one was passed over because another claimant comes first.
  [[nodiscard]] bool met_other_claims() const noexcept { return met_other_claims_; }

private:
  /// A group, or with none all of a region, that a queued command needs.
  struct needed {
    std::size_t next_use;
    paged_region* region;
    page_group* group;
  };

  void spare(const region_block& kept) const noexcept;
  [[nodiscard]] bool is_enough() const noexcept { return bytes_ >= wanted_.bytes; }
  [[nodiscard]] bool may_evict_from(const paged_region& region) const noexcept;
  [[nodiscard]] bool is_candidate(const page_group& group) const noexcept;
  void take(page_group& group);
  void take_unneeded(paged_region& region);
  void take_needed();

  const region_table& regions_;
  const room_wanted& wanted_;
  const std::uint64_t round_;
  const std::uint64_t number_;
  const page_group* returning_ = nullptr; // A group of the newcomer's that has been used before.
  int most_priority_ = INT32_MAX;

  candidates among_ = clean;
  std::vector<page_group*> chosen_;
  std::vector<needed> needed_;
  std::size_t bytes_ = 0;
  bool met_other_claims_ = false;
};

/// Whether somebody who comes before `asker` has claimed it in this round.
inline bool is_claimed_before(const pinnable& wanted, claimant asker,
                              std::uint64_t round) noexcept {
  return wanted.claimed_in == round && wanted.claimed_by.number != asker.number &&
         wanted.claimed_by.rank <= asker.rank && asker.rank != claimant::urgent;
}

inline bool is_pinned(const page_group& group) noexcept {
  return group.pins.is_pinned() || group.region.state->pins.is_pinned();
}

} // namespace troupe::detail
