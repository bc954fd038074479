#include "actors/heap/tenant_map.hpp"

#include <new>
#include <utility>

namespace troupe::detail {

template <class Fn>
void tenant_map::for_each_in(extent range, Fn visit) const {
  if (incomplete_)
    return visit(range, several_tenants);
  auto next = from_.upper_bound(range.begin);
  tenant_id holder = next == from_.begin() ? no_tenant : std::prev(next)->second;
  for (; next != from_.end() && next->first < range.end; holder = next++->second)
    visit(extent{std::exchange(range.begin, next->first), next->first}, holder);
  visit(range, holder);
}

extent tenant_map::foreign_to(tenant_id own, extent range) const noexcept {
  extent foreign;
  for_each_in(range, [&](extent part, tenant_id holder) {
    if (either(holder, own) != own)
      foreign = foreign.hull(part);
  });
  return foreign;
}

tenant_id tenant_map::tenants_in(extent range) const noexcept {
  tenant_id all = no_tenant;
  for_each_in(range, [&](extent, tenant_id holder) { all = either(all, holder); });
  return all;
}

tenant_id tenant_map::at(std::byte* address) const noexcept {
  const auto next = from_.upper_bound(address);
  return next == from_.begin() ? no_tenant : std::prev(next)->second;
}

void tenant_map::change(extent range, tenant_id given, bool replaces) noexcept {
  const auto changed = [&](tenant_id holder) { return replaces ? given : either(holder, given); };
  bool needed = false;
  for_each_in(range, [&](extent, tenant_id holder) { needed |= changed(holder) != holder; });
  if (!needed || incomplete_ || range.empty())
    return;

  try {
    const auto last = from_.try_emplace(range.end, at(range.end)).first;
    auto next = from_.try_emplace(range.begin, at(range.begin)).first;
    tenant_id before = next == from_.begin() ? no_tenant : std::prev(next)->second;
    for (const auto stop = std::next(last); next != stop;) {
      if (next != last)
        next->second = changed(next->second);
      const bool repeats = std::exchange(before, next->second) == next->second;
      next = repeats ? from_.erase(next) : std::next(next);
    }
  } catch (const std::bad_alloc&) {
    incomplete_ = true;
  }
}

} // namespace troupe::detail
