#pragma once

#include "tests/doubles/sim/range.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace troupe::sim {

/// Gives values to ranges of addresses, at a cost that does not depend on their length. A range
/// that is cut in two leaves a copy of its value with each part.
template <class T>
class range_map {
public:
  void erase(range where) {
    cut(where.begin);
    cut(where.end);
    parts_.erase(parts_.lower_bound(where.begin), parts_.lower_bound(where.end));
  }

  /// @pre `where` is not empty.
  void assign(range where, T value) {
    erase(where);
    parts_.emplace(where.begin, part{where.end, std::move(value)});
  }

  /// Calls `change(T&)` on every part of `where`, after giving `T{}` to those without a value.
  template <class Fn>
  void update(range where, Fn change) {
    cut(where.begin);
    cut(where.end);
    auto it = parts_.lower_bound(where.begin);
    for (address at = where.begin; at < where.end; at = (it++)->second.end) {
      const address next = it == parts_.end() ? where.end : std::min(it->first, where.end);
      if (at < next)
        it = parts_.emplace_hint(it, at, part{next, T{}});
      change(it->second.value);
    }
  }

  /// Calls `look(range, const T&)` on the parts of `where` that have a value, from low to high.
  template <class Fn>
  void visit(range where, Fn look) const {
    auto it = parts_.upper_bound(where.begin);
    if (it != parts_.begin() && std::prev(it)->second.end > where.begin)
      --it;
    for (; it != parts_.end() && it->first < where.end; ++it)
      look(range{std::max(it->first, where.begin), std::min(it->second.end, where.end)},
           it->second.value);
  }

private:
  struct part {
    address end;
    T value;
  };

  /// Makes sure that no part lies on both sides of `at`.
  void cut(address at) {
    const auto next = parts_.lower_bound(at);
    if (next == parts_.begin())
      return;
    part& before = std::prev(next)->second;
    if (before.end > at)
      parts_.emplace_hint(next, at, part{std::exchange(before.end, at), before.value});
  }

  std::map<address, part> parts_;
};

} // namespace troupe::sim
