#include "runtime/packing/problem.hpp"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

namespace troupe::detail::packing {

double loss_of(const problem& given, const layout& offsets) {
  double loss = 0;
  for (std::size_t index = 0; index < offsets.size(); ++index)
    if (offsets[index] == left_out)
      loss += given.pieces[index].worth;
  return loss;
}

std::vector<problem> split(std::span<const packing_item> items, std::size_t capacity,
                           std::size_t alignment) {
  const auto units = [alignment](std::size_t bytes) { return (bytes - 1) / alignment + 1; };
  using event = std::pair<std::int64_t, std::size_t>;
  std::vector<event> starts;
  for (std::size_t index = 0; index < items.size(); ++index)
    if (takes_room(items[index]) && items[index].bytes <= capacity)
      starts.emplace_back(items[index].lower, index);
  std::ranges::sort(starts);

  std::vector<problem> problems;
  std::priority_queue<event, std::vector<event>, std::greater<>> ends; // Of the last problem.
  const auto end_until = [&](std::int64_t time) {
    // The first end after a start closes a section.
    if (!ends.empty() && ends.top().first <= time)
      ++problems.back().sections;
    for (; !ends.empty() && ends.top().first <= time; ends.pop())
      problems.back().pieces[ends.top().second].last = problems.back().sections;
  };
  for (const auto& [time, index] : starts) {
    end_until(time);
    if (ends.empty())
      problems.push_back({.pieces = {}, .height = units(capacity)});
    const packing_item& item = items[index];
    problem& open = problems.back();
    ends.emplace(item.upper, open.pieces.size());
    piece& added = open.pieces.emplace_back();
    added.first = open.sections;
    added.item = index;
    added.size = units(item.bytes);
    added.highest = (capacity - item.bytes) / alignment;
    added.worth = static_cast<double>(item.bytes) * item.accesses;
  }
  end_until(std::numeric_limits<std::int64_t>::max());
  return problems;
}

} // namespace troupe::detail::packing
