#include "actors/device/wrap_table.hpp"

#include <bit>
#include <cassert>

namespace troupe::detail {
namespace {

std::pair<std::uintptr_t, std::uintptr_t> bounds_of(extent memory) noexcept {
  return {std::bit_cast<std::uintptr_t>(memory.begin),
          std::bit_cast<std::uintptr_t>(memory.end) - 1};
}

int width_of(extent memory) noexcept {
  return static_cast<int>(std::bit_width(memory.size()));
}

} // namespace

aliases wrap_table::add(extent memory, const std::vector<heap*>& heaps) {
  assert(!memory.empty());
  aliases found;
  for (const heap* each : heaps)
    each->find_buffers(memory, found.buffers);

  const auto [first, last] = bounds_of(memory);
  ranges& alike = by_size_[width_of(memory)];
  if (!alike.contains({first, last})) {
    auto made = std::make_shared<wrapped_range>();
    for (const auto& [width, others] : by_size_) {
      const std::uintptr_t longest = UINTPTR_MAX >> (64 - width);
      for (auto at = others.lower_bound({first - std::min(first, longest), 0});
           at != others.end() && at->first.first <= last; ++at)
        if (at->first.second >= first)
          made->earlier.push_back(at->second.range);
    }
    alike.emplace(std::pair{first, last}, entry{std::move(made)});
  }

  entry& own = alike.at({first, last});
  ++own.wraps;
  found.range = own.range;
  for (block* each : found.buffers)
    each->graphs.add();
  return found;
}

void wrap_table::remove(extent memory) noexcept {
  ranges& alike = by_size_.find(width_of(memory))->second;
  const auto own = alike.find(bounds_of(memory));
  assert(own != alike.end());
  if (--own->second.wraps != 0)
    return;
  own->second.range->earlier.clear(); // Or a series of overlapping ranges would all stay.
  alike.erase(own);
}

} // namespace troupe::detail
