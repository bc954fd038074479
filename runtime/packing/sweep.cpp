#include "runtime/packing/sweep.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace troupe::detail::packing {
namespace {

/// The addresses that are free at one time.
class free_ranges {
public:
  explicit free_ranges(std::size_t height) { add(0, height); }

  /// Takes the start of the smallest range that has room, or returns `left_out`.
  std::size_t take(const piece& wanted) {
    auto found = by_size_.lower_bound({wanted.size, 0});
    if (found != by_size_.end() && found->second > wanted.highest)
      ++found; // Only the range at the top can end in part of a unit.
    if (found == by_size_.end())
      return left_out;
    const auto [size, offset] = *found;
    remove(by_offset_.find(offset));
    if (size > wanted.size)
      add(offset + wanted.size, size - wanted.size);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t size) {
    if (const auto above = by_offset_.find(offset + size); above != by_offset_.end())
      size += remove(above);
    if (auto below = by_offset_.lower_bound(offset); below != by_offset_.begin()) {
      if (--below; below->first + below->second == offset) {
        offset = below->first;
        size += remove(below);
      }
    }
    add(offset, size);
  }

private:
  void add(std::size_t offset, std::size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  std::size_t remove(std::map<std::size_t, std::size_t>::iterator range) {
    const auto [offset, size] = *range;
    by_size_.erase({size, offset});
    by_offset_.erase(range);
    return size;
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

/// Calls `begin` and `end` with the index of each piece, in the order of time.
template <class Begin, class End>
void play(const problem& given, Begin begin, End end) {
  std::vector<std::vector<std::size_t>> ending(given.sections + 1);
  std::size_t now = 0;
  for (std::size_t index = 0; index < given.pieces.size(); ++index) {
    while (now < given.pieces[index].first)
      std::ranges::for_each(ending[++now], end);
    ending[given.pieces[index].last].push_back(index);
    begin(index);
  }
}

} // namespace

std::vector<bool> choose(const problem& given) {
  std::vector<bool> chosen(given.pieces.size());
  std::set<std::pair<double, std::size_t>> live;
  std::size_t room = given.height;
  const auto end = [&](std::size_t index) {
    if (live.erase({given.pieces[index].density(), index}) > 0)
      room += given.pieces[index].size;
  };
  const auto begin = [&](std::size_t index) {
    const piece& next = given.pieces[index];
    while (room < next.size && live.begin()->first < next.density()) {
      chosen[live.begin()->second] = false;
      end(live.begin()->second);
    }
    if (room < next.size)
      return;
    room -= next.size;
    live.emplace(next.density(), index);
    chosen[index] = true;
  };
  play(given, begin, end);
  return chosen;
}

layout sweep(const problem& given, const std::vector<bool>& chosen) {
  layout offsets(given.pieces.size(), left_out);
  free_ranges heap{given.height};
  const auto begin = [&](std::size_t index) {
    if (chosen[index])
      offsets[index] = heap.take(given.pieces[index]);
  };
  const auto end = [&](std::size_t index) {
    if (offsets[index] != left_out)
      heap.give_back(offsets[index], given.pieces[index].size);
  };
  play(given, begin, end);
  return offsets;
}

} // namespace troupe::detail::packing
