#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>

namespace troupe::detail {

/// The offsets from `begin` up to, but not including, `end`.
struct interval {
  [[nodiscard]] std::size_t size() const noexcept { return end - begin; }
  [[nodiscard]] bool empty() const noexcept { return begin >= end; }

  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A set of offsets, kept as runs that neither overlap nor touch. Single-threaded.
class interval_set {
public:
  void add(interval more) {
    if (more.empty())
      return;
    const auto first = runs_.lower_bound(more.begin);
    auto last = first;
    for (; last != runs_.end() && last->second <= more.end; ++last)
      more = {std::min(more.begin, last->second), std::max(more.end, last->first)};
    runs_.erase(first, last);
    runs_.emplace(more.end, more.begin);
  }

  void remove(interval less) {
    for (interval run = first_in(less); !run.empty(); run = first_in(less)) {
      const auto whole = runs_.upper_bound(run.begin);
      if (whole->second < run.begin)
        runs_.emplace(run.begin, whole->second);
      if (run.end < whole->first)
        whole->second = run.end;
      else
        runs_.erase(whole);
    }
  }

  /// The lowest run of its offsets that lies in `bounds`. Empty if there is none.
  [[nodiscard]] interval first_in(interval bounds) const noexcept {
    const auto run = runs_.upper_bound(bounds.begin);
    if (run == runs_.end() || run->second >= bounds.end)
      return {};
    return {std::max(run->second, bounds.begin), std::min(run->first, bounds.end)};
  }

  [[nodiscard]] bool covers(interval part) const noexcept {
    return first_in(part).size() == part.size();
  }

  /// The first of the longest runs.
  [[nodiscard]] interval longest() const noexcept {
    interval found;
    for (const auto& [end, begin] : runs_)
      found = end - begin > found.size() ? interval{begin, end} : found;
    return found;
  }

private:
  std::map<std::size_t, std::size_t> runs_; // From the end of each to its beginning.
};

} // namespace troupe::detail
