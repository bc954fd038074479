#include "actors/device/address_space.hpp"

#include <cassert>

namespace troupe::detail {

void address_space::add_range(extent range, std::uint8_t size_class, const heap& grower) noexcept {
  nofail([&] {
    ranges_.emplace(range.begin, address_range{range.end, size_class, &grower, range.end});
  });
  add_gap(range);
}

growth_plan address_space::plan(const heap& grower, std::size_t bytes, std::size_t most_looks,
                                open_ends ends) const {
  assert(bytes % granule == 0 && bytes <= free_bins::max_bytes);
  growth_plan best{.missing_bytes = round_up(bytes, layout_.unit_bytes)};
  if (!layout_.paged)
    return best;
  const auto consider = [&](extent free, std::byte* base) {
    if (auto found = plan_around(grower, free, base, bytes);
        found && (best.needs_new_region() || found->missing_bytes < best.missing_bytes))
      best = std::move(*found);
  };
  const auto consider_gap = [&](std::byte* begin, std::byte* base) {
    const block* below = grower.free_up_to(begin);
    consider(below != nullptr && below->base == base ? below->memory : extent{begin, begin}, base);
  };

  const std::uint8_t size_class = layout_.size_class_of(bytes);
  grower.for_each_free_end(size_class, most_looks,
                           [&](const block& free) { consider(free.memory, free.base); });
  const auto& inner = inner_gaps_.at(size_class);
  if (const auto fit = inner.lower_bound({bytes, nullptr}); fit != inner.end())
    consider_gap(fit->second, gaps_.at(fit->second).base);
  for (const auto& [base, range] : ranges_)
    if (range.size_class == size_class && (range.grower == &grower || ends == open_ends::any))
      consider_gap(range.open_from, base);
  return best;
}

/// Extends `free` upwards, and then downwards, over gaps and the heap's other free blocks.
std::optional<growth_plan> address_space::plan_around(const heap& grower, extent free,
                                                      std::byte* base, std::size_t bytes) const {
  growth_plan plan{free, base};
  extent& place = plan.place;
  for (const bool upwards : {true, false}) {
    while (place.size() < bytes) {
      const block* next = upwards ? grower.free_from(place.end) : grower.free_up_to(place.begin);
      const bool is_free = next != nullptr && next->base == base;
      const extent beside =
          is_free ? next->memory : gap_holding(upwards ? place.end : place.begin - 1, base);
      if (beside.empty())
        break;
      const std::size_t short_by = bytes - place.size();
      const std::size_t share =
          std::min(beside.size(), is_free ? short_by : round_up(short_by, layout_.unit_bytes));
      const extent part =
          upwards ? extent{place.end, place.end + share} : extent{place.begin - share, place.begin};
      place = {std::min(place.begin, part.begin), std::max(place.end, part.end)};
      if (!is_free) {
        plan.missing.push_back(part);
        plan.missing_bytes += share;
      }
    }
  }
  return place.size() >= bytes ? std::optional{std::move(plan)} : std::nullopt;
}

extent address_space::open_end_at(std::byte* begin) const noexcept {
  const auto above = ranges_.lower_bound(begin);
  if (above == ranges_.begin() || std::prev(above)->second.open_from != begin)
    return {};
  return {begin, std::prev(above)->second.end};
}

bool address_space::is_segment(std::byte* address) const noexcept {
  const auto above = ranges_.upper_bound(address);
  return above == ranges_.begin() || std::prev(above)->second.end <= address;
}

void address_space::add_mapping(extent mapping, std::byte* base) noexcept {
  nofail([&] { mappings_.emplace(mapping.begin, mapping_record{mapping.end, base}); });
  if (is_segment(base)) {
    ++segment_count_;
    return;
  }
  const extent gap = gap_holding(mapping.begin, base);
  assert(gap.covers(mapping));
  remove_gap(gap);
  add_gap({gap.begin, mapping.begin});
  add_gap({mapping.end, gap.end});
}

void address_space::remove_mapping(extent mapping) noexcept {
  std::byte* base = mappings_.extract(mapping.begin).mapped().base;
  if (is_segment(base)) {
    --segment_count_;
    return;
  }
  const extent below = gap_holding(mapping.begin - 1, base);
  const extent above = gap_holding(mapping.end, base);
  remove_gap(below);
  remove_gap(above);
  add_gap(mapping.hull(below).hull(above));
}

void address_space::cut_out(extent memory, const std::byte* base,
                            std::size_t wanted_bytes) noexcept {
  const std::size_t unit = layout_.unit_bytes;
  std::byte* const end = memory.end - static_cast<std::size_t>(memory.end - base) % unit;
  if (end <= memory.begin)
    return;
  const std::size_t most = extent{memory.begin, end}.size() / unit * unit;
  for (std::byte* at : {end, end - round_up(std::min(wanted_bytes, most), unit)}) {
    const auto above = mappings_.lower_bound(at);
    if (above == mappings_.begin() || std::prev(above)->second.end <= at)
      continue;
    nofail([&] { mappings_.emplace_hint(above, at, std::prev(above)->second); });
    std::prev(above, 2)->second.end = at;
  }
}

extent address_space::whole_mappings(extent memory, std::size_t wanted_bytes,
                                     std::size_t least_bytes) const noexcept {
  extent row;
  for (auto at = std::make_reverse_iterator(mappings_.lower_bound(memory.end));
       at != mappings_.rend() && at->first >= memory.begin && row.size() < wanted_bytes; ++at) {
    const extent mapping{at->first, at->second.end};
    if (mapping.end <= memory.end && mapping.size() >= least_bytes)
      row = row.hull(mapping);
    else if (!row.empty())
      break;
  }
  return row;
}

extent address_space::mapping_from(std::byte* begin) const noexcept {
  const auto found = mappings_.lower_bound(begin);
  return found != mappings_.end() ? extent{found->first, found->second.end} : extent{};
}

bool address_space::is_inside(std::byte* address, const std::byte* base) const noexcept {
  const auto is_mapped = [&](std::byte* at) {
    const auto above = mappings_.upper_bound(at);
    return above != mappings_.begin() && std::prev(above)->second.end > at &&
           std::prev(above)->second.base == base;
  };
  return address != base && is_mapped(address - 1) && is_mapped(address);
}

std::vector<extent> address_space::take_empty_ranges() {
  std::vector<extent> empty;
  for (const auto& [base, range] : ranges_)
    if (range.open_from == base)
      empty.push_back({base, range.end});
  for (const extent each : empty) {
    remove_gap(each);
    ranges_.erase(each.begin);
  }
  return empty;
}

std::vector<extent> address_space::ranges() const {
  std::vector<extent> all;
  all.reserve(ranges_.size());
  for (const auto& [base, range] : ranges_)
    all.push_back({base, range.end});
  return all;
}

extent address_space::gap_holding(std::byte* address, const std::byte* base) const noexcept {
  const auto above = gaps_.upper_bound(address);
  if (above == gaps_.begin())
    return {};
  const auto& [begin, gap] = *std::prev(above);
  return gap.end > address && gap.base == base ? extent{begin, gap.end} : extent{};
}

address_space::range_entry& address_space::range_holding(std::byte* address) noexcept {
  return *std::prev(ranges_.upper_bound(address));
}

void address_space::add_gap(extent gap) noexcept {
  if (gap.empty())
    return;
  range_entry& in = range_holding(gap.begin);
  nofail([&] { gaps_.emplace(gap.begin, mapping_record{gap.end, in.first}); });
  if (gap.end == in.second.end)
    in.second.open_from = gap.begin;
  else
    nofail([&] { inner_gaps_[in.second.size_class].emplace(gap.size(), gap.begin); });
}

void address_space::remove_gap(extent gap) noexcept {
  if (gap.empty())
    return;
  address_range& range = range_holding(gap.begin).second;
  gaps_.erase(gap.begin);
  if (gap.end == range.end)
    range.open_from = range.end;
  else
    inner_gaps_[range.size_class].erase({gap.size(), gap.begin});
}

} // namespace troupe::detail
