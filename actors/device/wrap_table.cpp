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

std::shared_ptr<range_writes> writes_of(wrapped_range& range) {
  std::shared_ptr<range_writes> writes = range.writes.lock();
  if (writes == nullptr)
    range.writes = writes = std::make_shared<range_writes>();
  return writes;
}

} // namespace

void wrap_table::add(extent memory, aliases& of_wrap) {
  assert(!memory.empty());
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
  of_wrap.range = own.range;
  of_wrap.writes.push_back(writes_of(*own.range));
  for (const auto& each : own.range->earlier)
    of_wrap.writes.push_back(writes_of(*each));
  ++own.wraps;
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
