#pragma once

#include "runtime/packing/exact.hpp"
#include "runtime/packing/problem.hpp"
#include "runtime/packing/search_limit.hpp"

#include <optional>

namespace troupe::detail::packing {

/// The best layout of one problem so far. It gives the searches their turns, a round at a time, so
/// that several problems can share a time limit.
class solver {
public:
  /// Makes a first layout, however little time there is. Borrows all three.
  solver(const problem& given, search_limit& work, random_source& random);

  /// Searches for a while, and each time for longer. @pre `!finished()`
  void improve();

  /// Whether the layout is the best there is, or has long stopped getting better.
  [[nodiscard]] bool finished() const;

  [[nodiscard]] const layout& offsets() const noexcept { return offsets_; }

private:
  void try_first_fit();
  void try_to_place_all(std::size_t steps);
  void try_to_place_more(std::size_t steps);
  bool place_one_more(std::size_t steps);
  [[nodiscard]] bool is_small() const noexcept;
  [[nodiscard]] bool is_best() const;
  [[nodiscard]] double patience() const noexcept;

  const problem& given_;
  search_limit& work_;
  random_source& random_;
  layout offsets_;
  bool all_may_fit_ = false; ///< Until the contrary is proved.
  std::optional<exact_search> exact_;
  std::size_t round_steps_ = 0; ///< For each search in the next round; 0 before the first.
  std::size_t steps_without_gain_ = 0;
};

} // namespace troupe::detail::packing
