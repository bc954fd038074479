#include "actors/device/paging/evictor.hpp"

#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

constexpr std::size_t evictions_kept = 1024;

/// Keeps groups locked for a step, if it can lock them all.
class group_lock {
public:
  explicit group_lock(std::span<page_group* const> groups) noexcept
      : groups_(groups), is_held_(region_table::try_lock(groups)) {}
  group_lock(const group_lock&) = delete;
  group_lock& operator=(const group_lock&) = delete;
  ~group_lock() { region_table::unlock(groups_); }

  explicit operator bool() const noexcept { return is_held_; }

private:
  std::span<page_group* const> groups_;
  bool is_held_;
};

} // namespace

relief evictor::make_room(const room_wanted& wanted) {
  assert(wanted.bytes != 0);
  if (const auto failed = failed_claimants_.find(wanted.by.number);
      failed != failed_claimants_.end())
    return {relief::none, failed->second};
  if (regions_.evictable_bytes(wanted.scope) < (wanted.takes_less ? 1 : wanted.bytes))
    return {relief::none};

  const bool is_urgent = wanted.by.rank == claimant::urgent;
  victim_choice choice{
      regions_,   forecast_,
      wanted,     round_,
      ++choices_, is_urgent ? pinned_by_waiting_tasks_ : std::span<region_block* const>{}};
  const bool cannot_wait = wanted.waits_for == room_wanted::nothing;
  std::vector<page_group*> victims;
  if (save_failure_ || (cannot_wait && !wanted.position))
    victims = choice.choose(victim_choice::clean);
  if (victims.empty() && !(wanted.position && save_failure_))
    victims = choice.choose(victim_choice::idle);
  if (victims.empty() && wanted.waits_for != room_wanted::saves && !wanted.position)
    victims = choice.choose(victim_choice::pinned);
  if (victims.empty() && !choice.met_other_claims())
    return {relief::none};

  if (std::size_t bytes = 0; !victims.empty() && try_evict(victims, wanted, bytes))
    return {relief::freed};
  return wait_for(victims, wanted);
}

relief evictor::evict_some(paged_region& region, std::vector<std::uint64_t>& groups, claimant by,
                           std::size_t& bytes) {
  const room_wanted wanted{.waits_for = room_wanted::pins, .by = by, .describe_asker = [] {
                             return std::string{"a call to evict"};
                           }};
  std::vector<page_group*> idle;
  std::vector<page_group*> busy;
  std::erase_if(groups, [&](std::uint64_t number) {
    const auto found = region.groups.find(number);
    if (found == region.groups.end())
      return true;
    page_group& group = found->second;
    if (!group.is_mapped || region.holds != 0 || group.holds != 0)
      return true;
    const bool can_go = !is_pinned(group) && group.saves == 0 && !region_table::needs_saving(group);
    (can_go ? idle : busy).push_back(&group);
    return false;
  });
  if (!idle.empty() && !try_evict(idle, wanted, bytes))
    busy.insert(busy.end(), idle.begin(), idle.end());
  std::erase_if(groups, [&](std::uint64_t number) { return !region.groups.at(number).is_mapped; });

  if (const auto failed = failed_claimants_.find(by.number); failed != failed_claimants_.end())
    return {relief::none, failed->second};
  return busy.empty() ? relief{relief::freed} : wait_for(busy, wanted);
}

bool evictor::must_yield(const page_demand& demand, claimant asker) const noexcept {
  return std::ranges::any_of(demand.uses(), [&](const page_use& use) {
    const region_block& declared = *use.block;
    return declared.pins->is_used_up() &&
           (declared.is_whole() ? is_claimed_before(*declared.region().paged, asker, round_)
                                : is_claimed_before(*declared.paged->group, asker, round_));
  });
}

void evictor::renew_rations() noexcept {
  for (page_group* each : regions_.claimed_groups)
    each->pins.set_ration(ration);
  for (paged_region* each : regions_.claimed_regions)
    each->state->pins.set_ration(ration);
}

void evictor::saved(detail::saved& news) {
  has_news_ = true;
  save_failure_ = regions_.saved(news.transfers);
  if (!save_failure_)
    return;
  device_.runtime.log.write(log_level::info, save_failure_->what());
  if (news.claimant != 0)
    failed_claimants_.emplace(news.claimant, *save_failure_);
}

bool evictor::is_room_coming(const budget_state* scope) const noexcept {
  return std::ranges::find(awaited_scopes_, scope) != awaited_scopes_.end();
}

void evictor::begin_round() noexcept {
  has_news_ = false;
  ++round_;
  awaited_scopes_.clear();
  pinned_by_waiting_tasks_.clear();
}

void evictor::end_round() noexcept {
  const auto has_lapsed = [this](pinnable& claimed, pin_count& pins) {
    if (claimed.claimed_in == round_)
      return false;
    claimed.claimed_in = 0;
    pins.end_ration();
    return true;
  };
  std::erase_if(regions_.claimed_groups, [&](page_group* each) {
    return each->region.saves == 0 && has_lapsed(*each, each->pins);
  });
  std::erase_if(regions_.claimed_regions, [&](paged_region* each) {
    return each->saves == 0 && has_lapsed(*each, each->state->pins);
  });
  if (!has_news_)
    failed_claimants_.clear();
}

// One that cannot wait claims nothing, but has the victims saved so that another try can succeed.
relief evictor::wait_for(const std::vector<page_group*>& victims, const room_wanted& wanted) {
  if (wanted.waits_for != room_wanted::nothing) {
    for (page_group* each : victims) {
      regions_.claimed_groups.insert(each);
      regions_.claimed_regions.insert(&each->region);
      claim(*each, each->pins, wanted.by);
      claim(each->region, each->region.state->pins, wanted.by);
    }
    if (!is_room_coming(wanted.scope))
      awaited_scopes_.push_back(wanted.scope);
    if (wanted.pinned_by_asker != nullptr)
      for (const page_use& each : wanted.pinned_by_asker->uses())
        pinned_by_waiting_tasks_.push_back(each.block);
  }
  try {
    save_idle(victims, wanted);
  } catch (const error& why) {
    return {relief::none, why};
  }

  // A pin that went before the claim was made has sent no message.
  const auto will_report = [](const page_group* each) {
    return each->saves != 0 || is_pinned(*each);
  };
  if (wanted.waits_for != room_wanted::nothing && !victims.empty() &&
      std::ranges::none_of(victims, will_report))
    has_news_ = true;
  return {relief::coming};
}

bool evictor::try_evict(const std::vector<page_group*>& victims, const room_wanted& wanted,
                        std::size_t& bytes) {
  std::vector<std::pair<const paged_region*, std::size_t>> by_region;
  by_region.reserve(victims.size());
  {
    const group_lock locked{victims};
    if (!locked || std::ranges::any_of(victims, [](const page_group* each) {
          return region_table::needs_saving(*each);
        }))
      return false;
    for (page_group* each : victims) {
      if (by_region.empty() || by_region.back().first != &each->region)
        by_region.emplace_back(&each->region, 0);
      by_region.back().second += regions_.evict(*each, /*keeps_frames=*/!wanted.newcomers.empty());
      regions_.claimed_groups.erase(each);
      each->claimed_in = 0;
      each->pins.end_ration();
    }
  }
  has_news_ = true;
  forecast_.follow_all();
  const std::string asker = wanted.describe_asker();
  for (const auto& [region, evicted_bytes] : by_region) {
    bytes += evicted_bytes;
    if (evicted_bytes != 0)
      report(*region, evicted_bytes, asker);
  }
  return true;
}

void evictor::claim(pinnable& wanted, pin_count& pins, claimant by) const noexcept {
  if (wanted.claimed_in == 0)
    pins.set_ration(ration);
  if (wanted.claimed_in != round_ || by.rank < wanted.claimed_by.rank)
    wanted.claimed_by = by;
  wanted.claimed_in = round_;
}

void evictor::save_idle(const std::vector<page_group*>& victims, const room_wanted& wanted) {
  std::vector<page_group*> changed;
  changed.reserve(victims.size());
  for (page_group* each : victims)
    if (each->saves == 0 && !is_pinned(*each) && region_table::needs_saving(*each))
      changed.push_back(each);
  const group_lock locked{changed};
  if (changed.empty() || !locked)
    return;
  const bool has_claimed = wanted.waits_for != room_wanted::nothing;
  regions_.start_saves(changed, has_claimed ? wanted.by.number : 0);

  // Otherwise a command might change it again before the claimant's turn.
  for (page_group* each : has_claimed ? changed : std::vector<page_group*>{}) {
    each->pins.set_ration(0);
    each->region.state->pins.set_ration(0);
  }
}

void evictor::report(const paged_region& region, std::size_t bytes, const std::string& asker) {
  region.state->figures.evictions.add(1);
  device_.paging.totals.evictions.add(1);
  const std::string& name = region.state->name;
  if (history_.size() == evictions_kept)
    history_.pop_front();
  history_.push_back({name, bytes, asker, std::chrono::system_clock::now()});
  if (device_.runtime.recorder)
    device_.runtime.record(event::evicted{&device_, bytes, name.size()}, name + asker);
  if (device_.runtime.settings.log_level <= log_level::debug)
    device_.runtime.log.write(log_level::debug,
                              fmt::format("evicted {} of {} on {} for {}", format_bytes(bytes),
                                          region.title(), to_string(device_.where), asker));
}

} // namespace troupe::detail
