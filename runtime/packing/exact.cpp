#include "runtime/packing/exact.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace troupe::detail::packing {
namespace {

constexpr double failures_in_shortest_try = 100;
constexpr double blame_kept_between_tries = 0.3;

/// Higher for a section with fewer ways to go on, and far higher for one with no room to waste.
double tightness(std::size_t choices, std::size_t slack, std::size_t height) {
  const double share = static_cast<double>(slack) / static_cast<double>(height);
  return 1 / (1 + static_cast<double>(choices) + (slack > 0 ? 2 : 0) + 1000 * share);
}

} // namespace

exact_search::exact_search(const problem& given, search_limit& work, random_source& random)
    : height_(given.height), work_(work), random_(random), blame_(given.sections, 1),
      load_(given.sections), floor_(given.sections), choices_(given.sections) {
  for (const piece& each : given.pieces)
    entries_.push_back({each});
}

exact_search::verdict exact_search::run(std::size_t steps) {
  std::vector<entry*> all;
  all.reserve(entries_.size());
  for (entry& each : entries_)
    all.push_back(&each);
  for (const std::size_t until = work_.steps() + steps; work_.steps() < until && !work_.over();) {
    start_over();
    if (place_all(all))
      return verdict::found;
    if (failures_left_ > 0)
      return verdict::impossible;
  }
  return verdict::undecided;
}

layout exact_search::offsets() const {
  layout result;
  for (const entry& each : entries_)
    result.push_back(each.base);
  return result;
}

void exact_search::start_over() {
  undo(0);
  // Long pieces go low, where the floor is still even. How much size counts differs by the try.
  const double by_size = random_.fraction() / 2;
  for (entry& each : entries_)
    each.rank = static_cast<double>(each.length()) *
                std::pow(static_cast<double>(each.size), by_size) * (1 + random_.fraction());
  for (double& blame : blame_)
    blame = 1 + (blame - 1) * blame_kept_between_tries;
  // By 1, 2, 1, 4, 1, 2, 1, 8: most tries are short, yet in the end one is long enough for a proof.
  ++tries_;
  const auto stretch = static_cast<double>(tries_ & -tries_);
  failures_left_ = static_cast<std::size_t>(failures_in_shortest_try * std::sqrt(stretch));
}

/// Pieces that no lifetime links do not constrain each other, so a failure in one group is never
/// answered by trying another group differently.
bool exact_search::place_all(group rest) {
  while (!rest.empty()) {
    period whole{rest[0]->first, rest[0]->last};
    std::size_t count = 1;
    for (; count < rest.size() && rest[count]->first < whole.last; ++count)
      whole.last = std::max(whole.last, rest[count]->last);
    if (!place_linked(rest.first(count), whole))
      return false;
    rest = rest.subspan(count);
  }
  return true;
}

bool exact_search::place_linked(group rest, period whole) {
  while (failures_left_ > 0) {
    std::size_t level = left_out; // No piece of the group will lie lower.
    for (const entry* each : rest)
      if (!each->waits())
        level = std::min(level, each->base);
    if (level == left_out || !bound_offsets(rest, level) || !may_fit(rest, whole))
      return false;

    entry& next = pick(rest, whole, level);
    const std::size_t before = trail_.size();
    if (place_with(next, rest))
      return true;
    undo(before);
    refuse(next, rest);
    failures_left_ = failures_left_ == 0 || work_.over() ? 0 : failures_left_ - 1;
  }
  return false;
}

/// Lays `next` on its base, and places the others. Leaves `rest` in its order.
bool exact_search::place_with(entry& next, group rest) {
  const auto position = std::ranges::find(rest, &next);
  std::rotate(rest.begin(), position, position + 1);
  const std::size_t top = next.base + next.size;
  for (entry* other : rest.subspan(1))
    if (other->meets(next) && other->base < top)
      set(other->base, top);
  const bool placed = !work_.over() && place_all(rest.subspan(1));
  std::rotate(rest.begin(), rest.begin() + 1, position + 1);
  return placed;
}

/// Pieces of the same shape would fail in the same way.
void exact_search::refuse(const entry& tried, group rest) {
  for (entry* each : rest)
    if (each->first == tried.first && each->last == tried.last && each->size == tried.size &&
        each->highest == tried.highest)
      set(each->refused, tried.base);
}

/// Sets each piece's `lowest`. Returns false if one of them waits for no reason.
bool exact_search::bound_offsets(group rest, std::size_t level) {
  for (entry* each : rest) {
    each->lowest = each->base;
    if (!each->waits())
      continue;
    // Nothing else can take the place that it was refused, so it could always move back there.
    if (each->base < level && level - each->base >= each->size)
      return false;
    std::size_t support = left_out;
    for (const entry* other : rest)
      if (const std::size_t offset = std::max(level, other->base);
          other != each && other->meets(*each) && offset <= other->highest)
        support = std::min(support, offset + other->size);
    each->lowest = std::max(support, each->base + 1);
    work_.spend(rest.size());
  }
  return true;
}

/// Whether in each section, above each offset, there is room for the pieces that cannot lie lower.
/// If so it fills in `load_` and `floor_`, and if not it lays the blame.
bool exact_search::may_fit(group rest, period whole) {
  std::size_t steps = 0;
  for (const entry* each : rest)
    steps += 30 + 2 * each->length();
  work_.spend(steps);

  scratch_.assign(rest.begin(), rest.end());
  std::ranges::sort(scratch_, std::greater{}, &entry::lowest);
  std::ranges::fill(whole.part_of(load_), 0);
  for (const entry* each : scratch_) {
    if (each->lowest > each->highest) {
      for (double& blame : each->part_of(blame_))
        blame += 1 / static_cast<double>(each->length());
      return false;
    }
    const std::size_t room_above = height_ - each->lowest - each->size;
    for (std::size_t section = each->first; section < each->last; ++section) {
      if (load_[section] > room_above) {
        ++blame_[section];
        return false;
      }
      load_[section] += each->size;
    }
    std::ranges::fill(each->part_of(floor_), each->lowest);
  }
  return true;
}

/// Of the pieces that can lie at `level`, the best ranked in the section most likely to fail.
exact_search::entry& exact_search::pick(group rest, period whole, std::size_t level) {
  scratch_.clear();
  std::ranges::fill(whole.part_of(choices_), 0);
  for (entry* each : rest) {
    if (each->waits() || each->base != level)
      continue;
    scratch_.push_back(each);
    for (std::size_t& choices : each->part_of(choices_))
      ++choices;
  }

  period riskiest;
  double highest_risk = 0;
  for (std::size_t section = whole.first; section < whole.last; ++section) {
    if (choices_[section] == 0)
      continue;
    const std::size_t slack = height_ - floor_[section] - load_[section];
    const double risk = blame_[section] * tightness(choices_[section], slack, height_);
    if (risk > highest_risk) {
      highest_risk = risk;
      riskiest = {section, section + 1};
    }
  }
  return *std::ranges::max(
      scratch_, {}, [&](const entry* each) { return each->meets(riskiest) ? each->rank : 0; });
}

void exact_search::set(std::size_t& value, std::size_t to) {
  trail_.emplace_back(&value, std::exchange(value, to));
}

void exact_search::undo(std::size_t length) {
  for (; trail_.size() > length; trail_.pop_back())
    *trail_.back().first = trail_.back().second;
}

} // namespace troupe::detail::packing
