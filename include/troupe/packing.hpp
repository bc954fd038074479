#pragma once

#include "troupe/fwd.hpp"
#include "troupe/saturating_time.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

namespace troupe {

/// A block that is live from `lower` up to, but not including, `upper`.
struct packing_item {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
  std::size_t bytes = 0;
  std::uint32_t accesses = 1; ///< Placing it is worth this many times its bytes.
};

/// Options for `pack`.
struct packing_options {
  /// Every offset is a multiple of this power of two.
  std::size_t alignment = 1;

  /// The search ends by then with the best that it has, and sooner if it cannot do better or has
  /// long stalled. A first layout, in O(n log n), is made however short this is.
  saturating_duration time_limit = std::chrono::seconds{1};

  /// Ends the search early. Borrowed for the call.
  const std::stop_token* stop = nullptr;
};

/// Gives items offsets within `capacity`, so that two that are live together share no byte and
/// those placed are worth as much as can be found. An item that is left out gets none, and one that
/// fits and has no bytes or no lifetime gets 0. The result depends on the machine only if the
/// search is cut off. Runs on the calling thread. Throws `invalid_argument`, naming the item.
TROUPE_API std::vector<std::optional<std::size_t>> pack(std::span<const packing_item> items,
                                                        std::size_t capacity,
                                                        const packing_options& options = {});

} // namespace troupe
