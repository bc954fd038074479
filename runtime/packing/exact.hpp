#pragma once

#include "runtime/packing/problem.hpp"
#include "runtime/packing/search_limit.hpp"

#include <span>
#include <utility>
#include <vector>

namespace troupe::detail::packing {

/// Looks for a layout of every piece, or for proof that there is none.
///
/// Any layout can sink until each piece lies on another or on the ground, so it is enough to stack
/// pieces from the bottom up, and to ask of each only whether it lies on what is there already.
/// One bad answer near the ground can take for ever to undo, so the search starts over often, and
/// turns first to the sections that made earlier tries fail.
class exact_search {
public:
  /// Bounds the depth of the recursion, and the memory for undoing it.
  static constexpr std::size_t most_pieces = 1024;

  enum class verdict { found, impossible, undecided };

  /// Borrows `work` and `random`.
  exact_search(const problem& given, search_limit& work, random_source& random);

  /// Searches on for about that many steps.
  verdict run(std::size_t steps);

  /// @pre `run` returned `found`.
  [[nodiscard]] layout offsets() const;

private:
  /// A piece, and what is known of its offset.
  struct entry : piece {
    std::size_t base = 0;           ///< The top of the placed pieces that it meets.
    std::size_t refused = left_out; ///< A base at which it has been tried in vain.
    std::size_t lowest = 0;         ///< A lower bound that follows from those two.
    double rank = 0;

    /// Whether it has to lie on a piece that is not placed yet.
    [[nodiscard]] bool waits() const noexcept { return refused == base; }
  };
  using group = std::span<entry*>; ///< Not placed yet, in order of `first`.

  void start_over();
  bool place_all(group rest);
  bool place_linked(group rest, period whole);
  bool place_with(entry& next, group rest);
  void refuse(const entry& tried, group rest);
  bool bound_offsets(group rest, std::size_t level);
  bool may_fit(group rest, period whole);
  entry& pick(group rest, period whole, std::size_t level);
  void set(std::size_t& value, std::size_t to);
  void undo(std::size_t length);

  std::size_t height_;
  search_limit& work_;
  random_source& random_;
  std::vector<entry> entries_;
  std::vector<std::pair<std::size_t*, std::size_t>> trail_; ///< What `set` has overwritten.
  std::vector<entry*> scratch_;
  std::size_t tries_ = 0;
  std::size_t failures_left_ = 0; ///< In this try.

  // For each section.
  std::vector<double> blame_;        ///< Grows with each dead end there, and fades with each try.
  std::vector<std::size_t> load_;    ///< The sum of the sizes that are not placed yet.
  std::vector<std::size_t> floor_;   ///< The lowest offset that one of those may have.
  std::vector<std::size_t> choices_; ///< How many of them could go next.
};

} // namespace troupe::detail::packing
