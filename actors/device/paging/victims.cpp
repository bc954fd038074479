#include "actors/device/paging/victims.hpp"

#include "actors/shared/budget_state.hpp"

#include <algorithm>

namespace troupe::detail {
namespace {

/// How many of each stream's commands are looked at.
constexpr std::size_t lookahead = 256;

pinnable& pinnable_of(const region_block& declared) noexcept {
  if (declared.is_whole())
    return *declared.region().paged;
  return *declared.paged->group;
}

} // namespace

victim_choice::victim_choice(const region_table& regions, const use_forecast& forecast,
                             const room_wanted& wanted, std::uint64_t round, std::uint64_t number,
                             std::span<region_block* const> spared)
    : regions_(regions), wanted_(wanted), round_(round), number_(number) {
  for (const region_block* each : spared)
    spare(*each);
  if (wanted.pinned_by_asker != nullptr)
    for (const page_use& each : wanted.pinned_by_asker->uses())
      spare(*each.block);
  for (page_group* each : wanted.newcomers) {
    each->spared_in = number;
    if (!each->is_mapped && each->used_before != 0)
      returning_ = each;
    if (wanted.position)
      most_priority_ = std::min(most_priority_, each->region.state->priority);
  }

  forecast.for_each_next(lookahead, false, [&](const page_demand& queued, std::size_t position) {
    for (const page_use& each : queued.uses()) {
      pinnable& used = pinnable_of(*each.block);
      const bool is_first = std::exchange(used.queued_in, number) != number;
      used.next_use = is_first ? position : std::min(used.next_use, position);
    }
    return true;
  });
}

std::vector<page_group*> victim_choice::choose(candidates among) {
  among_ = among;
  bytes_ = 0;

  // What it has begun to wait for comes first, or it might never have all at once.
  for (page_group* each : regions_.claimed_groups)
    if (each->claimed_by.number == wanted_.by.number && may_evict_from(each->region))
      take(*each);

  const auto& all = regions_.mapped_regions();
  for (auto each = all.begin(); each != all.end() && !is_enough();) {
    const int priority = each->first.first;
    if (priority > most_priority_)
      break;
    needed_.clear();
    for (; each != all.end() && each->first.first == priority && !is_enough(); ++each)
      if (may_evict_from(*each->second))
        take_unneeded(*each->second);
    take_needed();
  }

  for (page_group* each : chosen_)
    each->spared_in = 0;
  if (!is_enough() && !wanted_.takes_less)
    chosen_.clear();
  return std::exchange(chosen_, {});
}

void victim_choice::spare(const region_block& kept) const noexcept {
  if (kept.pins != nullptr) // It may have been dropped.
    pinnable_of(kept).spared_in = number_;
}

// To evict from a carve-out's budget would only give that carve-out the memory.
bool victim_choice::may_evict_from(const paged_region& region) const noexcept {
  const budget_state* budget = region.budget();
  if (region.holds != 0 || region.spared_in == number_)
    return false;
  if (wanted_.scope != nullptr)
    return budget == wanted_.scope;
  return budget == nullptr || budget == wanted_.for_budget || !budget->is_entitled_to(0);
}

bool victim_choice::is_candidate(const page_group& group) const noexcept {
  if (!group.is_mapped || group.holds != 0 || group.spared_in == number_)
    return false;
  if (among_ != pinned && is_pinned(group))
    return false;
  return among_ != clean || (group.saves == 0 && !region_table::needs_saving(group));
}

void victim_choice::take(page_group& group) {
  if (is_enough() || !is_candidate(group))
    return;
  if (is_claimed_before(group, wanted_.by, round_)) {
    met_other_claims_ = true;
    return;
  }
  chosen_.push_back(&group);
  group.spared_in = number_; // From being chosen twice.
  bytes_ += group.memory.size();
}

void victim_choice::take_unneeded(paged_region& region) {
  if (region.queued_in == number_)
    return needed_.push_back({region.next_use, &region, nullptr});

  const bool has_returning = returning_ != nullptr && &returning_->region == &region;
  const page_group& in_loop = has_returning ? *returning_ : *region.mapped.rbegin()->second;
  for (const auto& [last_used, group] : region.mapped) {
    if (is_enough() || last_used > in_loop.used_before)
      break;
    if (group->queued_in != number_)
      take(*group);
  }
  for (auto each = region.mapped.rbegin(); each != region.mapped.rend() && !is_enough(); ++each) {
    if (page_group& group = *each->second; group.queued_in == number_)
      needed_.push_back({group.next_use, &region, &group});
    else
      take(group);
  }
}

void victim_choice::take_needed() {
  if (is_enough())
    return;
  std::ranges::stable_sort(needed_, std::greater{}, &needed::next_use);
  for (const auto& [next_use, region, group] : needed_) {
    if (wanted_.position && next_use <= *wanted_.position)
      return;
    if (group != nullptr)
      take(*group);
    for (auto each = region->mapped.rbegin();
         group == nullptr && each != region->mapped.rend() && !is_enough(); ++each)
      take(*each->second);
  }
}

} // namespace troupe::detail
