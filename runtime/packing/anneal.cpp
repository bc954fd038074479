#include "runtime/packing/anneal.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace troupe::detail::packing {
namespace {

/// A move costs time for every piece in sight, so a large problem is taken a window at a time.
constexpr std::size_t pieces_in_window = 512;

constexpr double first_temperature = 0.5; ///< In worths of the median piece.
constexpr double cooling = 0.05;          ///< From the first move to the last.
constexpr double widest_margin = 0.2;     ///< Of the height, above and below a patch.
constexpr double parting_chance = 0.1;

/// A placed piece. It repeats what the scans need, so that they read memory in order.
struct box : period {
  std::size_t offset, end;
  std::size_t index;
};

struct state {
  std::vector<box> boxes;           ///< By offset.
  std::vector<std::size_t> waiting; ///< The pieces that are left out.
  headroom room;
  double gain = 0; ///< Over the layout that it started from.
};

/// Moves the pieces that live within a window. Those that reach out of it are obstacles.
class annealer {
public:
  annealer(const problem& given, period window, const layout& offsets, search_limit& work,
           random_source& random)
      : height_(given.height), work_(work),
        random_(random), now_{{}, {}, {window.length(), height_}}, next_(now_), best_(now_),
        edge_(window.length()) {
    for (std::size_t index = 0; index < given.pieces.size(); ++index) {
      piece each = given.pieces[index];
      const bool fixed = each.first < window.first || each.last > window.last;
      if (!each.meets(window) || (fixed && offsets[index] == left_out))
        continue;
      each.item = index;
      each.first = std::max(each.first, window.first) - window.first;
      each.last = std::min(each.last, window.last) - window.first;
      pieces_.push_back(each);
      fixed_.push_back(fixed);
      area_ += each.length();
      if (offsets[index] == left_out) {
        now_.waiting.push_back(pieces_.size() - 1);
      } else {
        now_.boxes.push_back(box_of(pieces_.size() - 1, offsets[index]));
        now_.room.take(each);
      }
    }
    std::ranges::sort(now_.boxes, {}, &box::offset);
    best_ = now_;
    work_.spend(2 * given.pieces.size() + area_);
  }

  void run(std::size_t steps) {
    if (now_.waiting.empty())
      return;
    const double heat = first_temperature * median_worth();
    const std::size_t start = work_.steps();
    while (work_.steps() - start < steps && !work_.over() && !now_.waiting.empty()) {
      const double done = static_cast<double>(work_.steps() - start) / static_cast<double>(steps);
      move(heat * std::pow(cooling, done));
      if (now_.gain >= best_.gain && (now_.gain > best_.gain || now_.waiting.empty()))
        best_ = now_;
    }
  }

  void write(layout& offsets) const {
    for (const box& each : best_.boxes)
      offsets[pieces_[each.index].item] = each.offset;
    for (const std::size_t index : best_.waiting)
      offsets[pieces_[index].item] = left_out;
  }

private:
  [[nodiscard]] box box_of(std::size_t index, std::size_t offset) const {
    const piece& placed = pieces_[index];
    return {{placed.first, placed.last}, offset, offset + placed.size, index};
  }

  [[nodiscard]] double median_worth() const {
    std::vector<double> worths(pieces_.size());
    std::ranges::transform(pieces_, worths.begin(), &piece::worth);
    std::ranges::sort(worths);
    return worths[worths.size() / 2];
  }

  void move(double temperature) {
    // The patch has the shape of some piece, and half of the time of one that is left out.
    const piece& shape =
        pieces_[random_.below(2) == 0 ? now_.waiting[random_.below(now_.waiting.size())]
                                      : random_.below(pieces_.size())];
    const std::size_t offset = random_.below(shape.highest + 1);
    const std::size_t end = offset + shape.size;
    double share = widest_margin * random_.fraction();
    share *= random_.fraction();
    const auto margin = static_cast<std::size_t>(share * static_cast<double>(height_));
    if (random_.fraction() < parting_chance)
      part_at(offset + shape.size / 2);

    // Drawing the tolerated loss first lets a hopeless move be given up halfway.
    const double least_gain = now_.gain + temperature * std::log(random_.fraction());
    next_ = now_;
    work_.spend(200 + 4 * pieces_.size());
    const period cleared =
        clear(shape, offset - std::min(margin, offset), end + std::min(margin, height_ - end));
    if (refill(cleared, least_gain))
      std::swap(now_, next_);
  }

  /// Takes out the pieces that touch a patch, and returns the period that they span.
  period clear(const period& patch, std::size_t offset, std::size_t end) {
    period cleared = patch;
    std::erase_if(next_.boxes, [&](const box& each) {
      if (!each.meets(patch) || each.offset >= end || each.end <= offset || fixed_[each.index])
        return false;
      cleared = {std::min(cleared.first, each.first), std::max(cleared.last, each.last)};
      next_.room.give_back(pieces_[each.index]);
      next_.gain -= pieces_[each.index].worth;
      next_.waiting.push_back(each.index);
      return true;
    });
    return cleared;
  }

  /// Offers the waiting pieces of a period a place, roughly by worth. Returns whether the gain
  /// comes to `least_gain`; if not, `next_` is of no use.
  bool refill(const period& cleared, double least_gain) {
    const double by_length = 2 * random_.fraction() - 1; // Now the short go first, now the long.
    double hope = 0;
    turns_.clear();
    std::erase_if(next_.waiting, [&](std::size_t index) {
      const piece& each = pieces_[index];
      if (!each.meets(cleared) || !next_.room.admits(each))
        return false;
      const double rank = each.worth * std::pow(static_cast<double>(each.length()), by_length);
      turns_.emplace_back(rank * (0.3 + random_.fraction()), index);
      hope += each.worth;
      return true;
    });
    work_.spend(10 * next_.waiting.size() + 80 * turns_.size());
    std::ranges::sort(turns_, std::greater{});

    for (const auto& [rank, index] : turns_) {
      if (next_.gain + hope < least_gain || work_.over())
        return false;
      const piece& each = pieces_[index];
      hope -= each.worth;
      const std::size_t offset = next_.room.admits(each) ? best_fit(each) : left_out;
      if (offset == left_out) {
        next_.waiting.push_back(index);
        continue;
      }
      next_.boxes.insert(std::ranges::upper_bound(next_.boxes, offset, {}, &box::offset),
                         box_of(index, offset));
      next_.room.take(each);
      next_.gain += each.worth;
    }
    return next_.gain >= least_gain;
  }

  /// An offset in the narrowest gap that has room, against the neighbour that it shares more time
  /// with; or `left_out`.
  std::size_t best_fit(const piece& wanted) {
    work_.spend(2 * next_.boxes.size());
    std::size_t offset = left_out;
    std::size_t least_spare = left_out;
    std::size_t floor = 0;
    std::size_t time_below = wanted.length();
    const auto consider = [&](std::size_t ceiling, std::size_t time_above) {
      if (floor > wanted.highest || ceiling < floor + wanted.size ||
          ceiling - floor - wanted.size >= least_spare)
        return;
      least_spare = ceiling - floor - wanted.size;
      offset = time_below >= time_above ? floor : std::min(floor + least_spare, wanted.highest);
    };
    for (const box& each : next_.boxes) {
      const std::size_t from = std::max(each.first, wanted.first);
      const std::size_t until = std::min(each.last, wanted.last);
      if (from >= until)
        continue;
      consider(each.offset, until - from);
      if (each.end > floor) {
        floor = each.end;
        time_below = until - from;
      }
    }
    consider(height_, wanted.length());
    return offset;
  }

  /// Lets what starts below `offset` sink and the rest rise, which gathers the free space there.
  void part_at(std::size_t offset) {
    const auto middle = std::ranges::lower_bound(now_.boxes, offset, {}, &box::offset);
    std::ranges::fill(edge_, 0);
    for (auto each = now_.boxes.begin(); each != middle; ++each) {
      if (!fixed_[each->index])
        *each = box_of(each->index, std::ranges::max(each->part_of(edge_)));
      std::ranges::fill(each->part_of(edge_), each->end);
    }
    std::ranges::fill(edge_, height_);
    for (auto each = now_.boxes.rbegin(); each.base() != middle; ++each) {
      const piece& moved = pieces_[each->index];
      const std::size_t ceiling = std::ranges::min(each->part_of(edge_));
      if (!fixed_[each->index])
        *each = box_of(each->index, std::min(ceiling - moved.size, moved.highest));
      std::ranges::fill(each->part_of(edge_), each->offset);
    }
    std::ranges::sort(now_.boxes, {}, &box::offset);
    work_.spend(area_ + 40 * now_.boxes.size());
  }

  std::size_t height_;
  search_limit& work_;
  random_source& random_;
  std::vector<piece> pieces_; ///< Cut to the window. Each `item` is an index in the problem.
  std::vector<bool> fixed_;
  std::size_t area_ = 0; ///< The sum of their lengths.
  state now_, next_, best_;

  // Scratch space.
  std::vector<std::size_t> edge_;
  std::vector<std::pair<double, std::size_t>> turns_;
};

} // namespace

void anneal(const problem& given, layout& offsets, std::size_t steps, search_limit& work,
            random_source& random) {
  const std::size_t windows = std::min(1 + given.pieces.size() / pieces_in_window, given.sections);
  const std::size_t width = (given.sections - 1) / windows + 1;
  // The borders differ from call to call, so that no short piece stays an obstacle.
  period window{0, windows == 1 ? width : 1 + random.below(width)};
  while (window.first < given.sections && !work.over()) {
    annealer search{given, window, offsets, work, random};
    search.run(steps / windows);
    search.write(offsets);
    window = {window.last, std::min(window.last + width, given.sections)};
  }
}

} // namespace troupe::detail::packing
