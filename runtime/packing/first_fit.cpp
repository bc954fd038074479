#include "runtime/packing/first_fit.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace troupe::detail::packing {
namespace {

/// Which addresses are taken when: a binary tree over the sections. Neighbouring ranges merge, so
/// a look-up reads far fewer of them than there are pieces.
class occupancy {
public:
  explicit occupancy(std::size_t sections)
      : leaves_(std::bit_ceil(sections)), nodes_(2 * leaves_) {}

  /// The lowest offset at which `wanted` fits, or `left_out`.
  std::size_t lowest_fit(const piece& wanted, search_limit& work) {
    unread_.clear();
    visit(wanted, [&](const node& each, bool covered) {
      if (const ranges& taken = covered ? each.at_times : each.throughout; !taken.empty())
        unread_.emplace_back(taken);
    });
    // Each list pushes the offset past its ranges, until none of them has an objection.
    std::size_t offset = 0;
    for (std::size_t before = left_out; offset != before && offset <= wanted.highest;) {
      before = offset;
      std::size_t steps = 0;
      for (std::span<const range>& taken : unread_)
        for (; !taken.empty() && offset <= wanted.highest && taken[0].begin < offset + wanted.size;
             taken = taken.subspan(1), ++steps)
          offset = std::max(offset, taken[0].end);
      work.spend(steps + unread_.size());
    }
    return offset <= wanted.highest ? offset : left_out;
  }

  void take(const piece& placed, std::size_t offset) {
    visit(placed, [&](node& each, bool covered) {
      add(each.at_times, {offset, offset + placed.size});
      if (covered)
        add(each.throughout, {offset, offset + placed.size});
    });
  }

private:
  struct range {
    std::size_t begin, end;
  };
  using ranges = std::vector<range>; ///< In order, with room between them.

  /// Neither list repeats what a node above has `throughout`.
  struct node {
    ranges throughout, at_times;
  };

  static void add(ranges& to, range added) {
    const auto from = std::ranges::lower_bound(to, added.begin, {}, &range::end);
    const auto until = std::ranges::upper_bound(to, added.end, {}, &range::begin);
    if (from == until) {
      to.insert(from, added);
      return;
    }
    *from = {std::min(added.begin, from->begin), std::max(added.end, (until - 1)->end)};
    to.erase(from + 1, until);
  }

  /// Calls `each` for the largest nodes that the lifetime covers, and for the nodes above them.
  template <class Fn>
  void visit(const period& live, Fn each, std::size_t index = 1) {
    const std::size_t width = leaves_ / std::bit_floor(index);
    const std::size_t first = index * width - leaves_;
    if (live.last <= first || first + width <= live.first)
      return;
    const bool covered = live.first <= first && first + width <= live.last;
    each(nodes_[index], covered);
    if (!covered) {
      visit(live, each, 2 * index);
      visit(live, each, 2 * index + 1);
    }
  }

  std::size_t leaves_;
  std::vector<node> nodes_;
  std::vector<std::span<const range>> unread_;
};

} // namespace

layout first_fit(const problem& given, first_fit_order order, search_limit& work) {
  std::vector<std::pair<double, std::size_t>> turns;
  for (const piece& each : given.pieces) {
    const auto size = static_cast<double>(each.size);
    const double rank = order == first_fit_order::largest ? size : each.density() * std::sqrt(size);
    turns.emplace_back(-rank, turns.size());
  }
  std::ranges::sort(turns);

  layout offsets(given.pieces.size(), left_out);
  occupancy taken{given.sections};
  for (const auto& [rank, index] : turns) {
    if (!work.spend(200))
      break;
    offsets[index] = taken.lowest_fit(given.pieces[index], work);
    if (offsets[index] != left_out)
      taken.take(given.pieces[index], offsets[index]);
  }
  return offsets;
}

} // namespace troupe::detail::packing
