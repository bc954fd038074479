// Finding room for what a request lacks, and for what queued commands will lack.

#include "actors/device/admission.hpp"
#include "actors/device/paging/page_requests.hpp"
#include "actors/shared/runtime_state.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

namespace troupe::detail {
namespace {

/// How many commands of a stream may have their pages brought into free memory ahead of time.
constexpr std::size_t prefetch_window = 32;

/// For all the budgets or none.
bool try_charge_all(std::span<const std::pair<budget_state*, std::size_t>> charges) noexcept {
  for (std::size_t done = 0; done < charges.size(); ++done) {
    if (!charges[done].first->try_charge(charges[done].second)) {
      for (const auto& [budget, bytes] : charges.first(done))
        budget->refund(bytes);
      return false;
    }
  }
  return true;
}

} // namespace

page_requests::charges::charges(const std::vector<page_group*>& groups) {
  for (const page_group* each : groups) {
    total_bytes += each->memory.size();
    budget_state* budget = each->region.budget();
    const auto own = std::ranges::find(by_budget, budget, &decltype(by_budget)::value_type::first);
    if (own != by_budget.end())
      own->second += each->memory.size();
    else if (budget != nullptr)
      by_budget.emplace_back(budget, each->memory.size());
  }
}

std::optional<error> page_requests::never_fits(const page_demand& demand, const page_needs& needs,
                                               const std::string& asker) const {
  const auto refusal = [&](errc code, std::size_t bytes, const std::string& bound,
                           std::size_t most) {
    return error{
        code, fmt::format("{} needs {} at once, with its pages of {}: that is more than {}, of {}",
                          asker, format_bytes(bytes), needs.groups.front()->region.title(), bound,
                          format_bytes(most))};
  };
  charges all{needs.groups};
  all.total_bytes += round_up(demand.other_bytes, device_.driver->traits().page_bytes);
  for (auto& [budget, bytes] : all.by_budget)
    bytes += budget == demand.uses().front().block->region().budget.get()
                 ? demand.other_budget_bytes
                 : 0;
  for (const auto& [budget, bytes] : all.by_budget)
    if (bytes > budget->limit_bytes())
      return refusal(errc::over_budget, bytes, admission::title_of(*budget), budget->limit_bytes());
  const std::size_t most =
      std::min(device_.main_memory.limit_bytes(), device_.driver->traits().memory_bytes);
  if (all.total_bytes > most)
    return refusal(errc::out_of_memory, all.total_bytes, "the limit of " + to_string(device_.where),
                   most);
  return std::nullopt;
}

/// Maps the groups and starts their loads. If it cannot, `wanted` says what is short.
relief page_requests::bring_in(const page_needs& needs, room_wanted& wanted, bool may_evict) {
  driver_refused_ = false;
  try {
    regions_.start_movers(needs);
  } catch (const error& why) {
    return {relief::none, why};
  }

  const charges needed{needs.unmapped};
  wanted.for_budget = needed.by_budget.empty() ? nullptr : needed.by_budget.front().first;
  while (!needs.unmapped.empty()) {
    relief got = make_room_in_budgets(needed, wanted, may_evict);
    if (got.verdict == relief::freed)
      got = map(needs, needed, wanted, may_evict);
    mapper_.release_spare_frames();
    if (got.verdict != relief::freed)
      return got;
    if (try_charge_all(needed.by_budget))
      break;
    for (const page_group* each : needs.unmapped) // A caller with a borrowed heap was quicker.
      mapper_.unmap(each->memory, /*keeps_frames=*/true);
  }
  for (page_group* each : needs.unmapped)
    regions_.note_mapped(*each);
  regions_.start_loads(needs);
  return {relief::freed};
}

relief page_requests::make_room_in_budgets(const charges& needed, room_wanted& wanted,
                                           bool may_evict) {
  for (const auto& [budget, bytes] : needed.by_budget) {
    while (budget->room_bytes() < bytes) {
      wanted.scope = budget;
      wanted.bytes = budget->bytes_short_of(bytes);
      relief got = may_evict ? evictor_.make_room(wanted) : relief{relief::none};
      if (got.verdict != relief::freed)
        return got;
    }
  }
  return {relief::freed};
}

relief page_requests::map(const page_needs& needs, const charges& needed, room_wanted& wanted,
                          bool may_evict) {
  std::vector<extent> ranges;
  ranges.reserve(needs.unmapped.size());
  for (const page_group* each : needs.unmapped)
    ranges.push_back(each->memory);
  wanted.scope = nullptr;

  for (bool has_trimmed = false;;) {
    const std::size_t fresh_bytes = mapper_.match_spare_frames(ranges);
    const std::optional<std::size_t> short_bytes =
        accounts_.shed_for_pages(needed.by_budget, fresh_bytes);
    if (!short_bytes)
      return {relief::borrowed_heap};
    wanted.bytes = *short_bytes;
    wanted.takes_less = false;
    if (wanted.bytes != 0 && sparse_.trim() != 0)
      continue;

    if (wanted.bytes == 0) {
      const status mapped = mapper_.map(ranges);
      if (mapped.code != status::out_of_memory)
        return mapped ? relief{relief::freed}
                      : relief{relief::none, device_.fail(mapped, "mapping a region's pages")};
      driver_refused_ = true;
      if (!std::exchange(has_trimmed, true)) {
        sparse_.trim();
        if (!accounts_.shed_all())
          return {relief::borrowed_heap};
        continue;
      }
      wanted.bytes = needed.total_bytes; // Nothing says how much the driver lacks.
      wanted.takes_less = true;
    }
    relief got = may_evict ? evictor_.make_room(wanted) : relief{relief::none};
    if (got.verdict != relief::freed)
      return got;
  }
}

// Each command gets one, so that a stream which is stuck cannot keep taking the room back.
bool page_requests::prefetch() {
  if (is_short_)
    return true;
  bool all_back = true;
  forecast_.for_each_next(prefetch_window, true, [&](page_demand& queued, std::size_t position) {
    if (queued.was_prefetched || is_ready(queued) ||
        queued.command.timeline->issued.reached(queued.command.number))
      return true;
    const page_needs needs = regions_.needs_of(queued, /*is_prefetch=*/true);
    if (needs.to_load.empty() || needs.lost != nullptr || needs.failed_write != nullptr)
      return true;
    if (needs.is_being_saved || (!needs.unmapped.empty() && never_fits(queued, needs, {})))
      return false;

    room_wanted wanted{.by = {.rank = UINT64_MAX},
                       .describe_asker =
                           [&] {
                             return title_of(queued.command, queued.name) + ", which needs " +
                                    regions_of(queued);
                           },
                       .newcomers = needs.groups,
                       .position = position};
    const relief got = bring_in(needs, wanted, position <= eviction_window);
    all_back = all_back && got.verdict != relief::borrowed_heap;
    queued.was_prefetched = got.verdict == relief::freed || got.failure;
    return got.verdict == relief::freed;
  });
  return all_back;
}

} // namespace troupe::detail
