#pragma once

#include "troupe/packing.hpp"

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace troupe::detail {

/// The blocks of one run, in the order of their allocation. One that lives on into the next run
/// counts no accesses, since no slot could be kept for it.
using run_record = std::vector<packing_item>;

/// Where the blocks of one recorded run would best have gone.
struct layout {
  /// Searches for as long as `search` allows.
  layout(run_record recorded, std::size_t capacity, packing_options search);

  /// Whether planning for `run` might serve it notably better than this did. `served` says which of
  /// its blocks were in fast memory.
  [[nodiscard]] bool is_outdated_by(const run_record& run, const std::vector<bool>& served) const;

  /// Whether `run` allocated the same sizes.
  [[nodiscard]] bool has_sizes_of(const run_record& run) const noexcept;

  run_record blocks;
  std::size_t capacity;
  std::vector<std::optional<std::size_t>> offsets;
};

/// A workload's layouts. The sizes of a model's blocks follow its input, and one layout for the
/// largest would leave out much that fits in a smaller run. So there are several, and a run follows
/// the one that is closest to what it has asked for so far.
class layout_cache {
public:
  static constexpr std::size_t max_layouts = 32;

  /// Forgets those that were made for another capacity.
  void begin_run(std::size_t capacity);

  /// The layout to follow now that the run's block `index` is known, or null if there is none.
  const layout* choose(std::size_t index, std::size_t bytes) noexcept;

  /// The last one chosen, which is now the last to be forgotten.
  const layout* end_run() noexcept;

  /// In place of any with the same sizes, or else of the one unused for longest if there are too
  /// many. @pre No run is under way.
  void add(std::unique_ptr<const layout> made);

private:
  struct candidate {
    std::unique_ptr<const layout> plan;
    double outgrown_bytes = 0; ///< Of this run's blocks that it has no room for.
    double spare_bytes = 0;    ///< By which it overestimates the others.
  };

  std::vector<candidate> candidates_; // The most recently used first.
  std::size_t chosen_ = 0;
};

} // namespace troupe::detail
