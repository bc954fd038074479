#include "runtime/packing/solver.hpp"

#include "runtime/packing/anneal.hpp"
#include "runtime/packing/first_fit.hpp"
#include "runtime/packing/sweep.hpp"

#include <algorithm>
#include <utility>

namespace troupe::detail::packing {
namespace {

constexpr std::size_t first_steps_for_a_piece = 4000;
constexpr std::size_t most_steps_in_round = 1'000'000'000;

} // namespace

solver::solver(const problem& given, search_limit& work, random_source& random)
    : given_(given), work_(work), random_(random) {
  const std::vector<bool> chosen = choose(given);
  all_may_fit_ = std::ranges::count(chosen, false) == 0;
  offsets_ = sweep(given, chosen);
}

void solver::improve() {
  if (round_steps_ == 0) {
    try_first_fit();
    round_steps_ = first_steps_for_a_piece * given_.pieces.size();
    return;
  }
  const std::size_t start = work_.steps();
  const double loss = loss_of(given_, offsets_);
  if (is_small() && all_may_fit_)
    try_to_place_all(2 * round_steps_);
  if (is_small())
    try_to_place_more(round_steps_);
  if (!is_best())
    anneal(given_, offsets_, round_steps_, work_, random_);

  round_steps_ = std::min(round_steps_ + round_steps_ / 2, most_steps_in_round);
  const bool gained = loss_of(given_, offsets_) < loss;
  steps_without_gain_ = gained ? 0 : steps_without_gain_ + (work_.steps() - start);
}

bool solver::finished() const {
  // The exact search gains nothing until it gains everything, so it never counts as stalled.
  return is_best() || (!exact_ && static_cast<double>(steps_without_gain_) > patience());
}

/// In a large problem, this is the only search that can add a piece with a very long life. The
/// largest pieces first leave the fewest gaps, and the dense ones first lose the least worth.
void solver::try_first_fit() {
  for (const first_fit_order order : {first_fit_order::largest, first_fit_order::dense_and_large}) {
    if (is_best())
      return;
    layout other = first_fit(given_, order, work_);
    if (loss_of(given_, other) < loss_of(given_, offsets_))
      offsets_ = std::move(other);
  }
}

void solver::try_to_place_all(std::size_t steps) {
  if (!exact_)
    exact_.emplace(given_, work_, random_);
  const exact_search::verdict verdict = exact_->run(steps);
  if (verdict == exact_search::verdict::undecided)
    return;
  if (verdict == exact_search::verdict::found)
    offsets_ = exact_->offsets();
  else
    all_may_fit_ = false;
  exact_.reset();
}

void solver::try_to_place_more(std::size_t steps) {
  const std::size_t until = work_.steps() + steps;
  for (bool placed = true; placed && work_.steps() < until;)
    placed = place_one_more(until - work_.steps());
}

/// A piece may be left out only because the free space is in the wrong places. This lays out the
/// placed pieces anew, together with one such piece.
bool solver::place_one_more(std::size_t steps) {
  const std::vector<piece>& pieces = given_.pieces;
  headroom room{given_.sections, given_.height};
  for (std::size_t index = 0; index < pieces.size(); ++index)
    if (offsets_[index] != left_out)
      room.take(pieces[index]);

  std::optional<std::size_t> added;
  double best_rank = 0;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const double rank = pieces[index].worth * random_.fraction();
    if (offsets_[index] == left_out && rank >= best_rank && room.admits(pieces[index])) {
      added = index;
      best_rank = rank;
    }
  }
  if (!added)
    return false;

  std::vector<std::size_t> indices;
  problem part{.pieces = {}, .sections = given_.sections, .height = given_.height};
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    if (offsets_[index] != left_out || index == added) {
      indices.push_back(index);
      part.pieces.push_back(pieces[index]);
    }
  }
  exact_search search{part, work_, random_};
  if (search.run(steps) != exact_search::verdict::found)
    return false;
  const layout found = search.offsets();
  for (std::size_t each = 0; each < found.size(); ++each)
    offsets_[indices[each]] = found[each];
  return true;
}

bool solver::is_small() const noexcept {
  return given_.pieces.size() <= exact_search::most_pieces;
}

/// If some piece has to be left out, no layout loses less than the cheapest one.
bool solver::is_best() const {
  if (all_may_fit_)
    return std::ranges::count(offsets_, left_out) == 0;
  return loss_of(given_, offsets_) <= std::ranges::min(given_.pieces, {}, &piece::worth).worth;
}

/// In steps. A small problem has few layouts to try, and a caller who allows more time wants more.
double solver::patience() const noexcept {
  const auto pieces = static_cast<double>(given_.pieces.size());
  return std::min(20'000 * pieces * pieces, work_.allowance() / 4);
}

} // namespace troupe::detail::packing
