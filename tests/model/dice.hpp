#pragma once

#include "tests/model/program.hpp"

#include <random>

namespace troupe::model {

/// The choices of a generator. The same seed gives the same ones with any standard library.
class dice {
public:
  explicit dice(std::uint64_t seed) : random_(seed) {}

  std::uint32_t any_shape() { return static_cast<std::uint32_t>(random_()); }
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }

  /// The first value, or one time in `odds` any up to `last`.
  template <class Enum>
  Enum sometimes(std::size_t odds, Enum last) {
    return one_in(odds) ? static_cast<Enum>(1 + below(static_cast<std::size_t>(last))) : Enum{};
  }

  /// One of the indices below `bound` that are wanted, or `none`.
  template <class Predicate>
  std::size_t pick(std::size_t bound, Predicate wanted) {
    std::size_t chosen = none;
    for (std::size_t index = 0, seen = 0; index < bound; ++index)
      if (wanted(index) && one_in(++seen))
        chosen = index;
    return chosen;
  }

private:
  std::mt19937_64 random_;
};

} // namespace troupe::model
