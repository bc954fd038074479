#pragma once

#include "tools/serve/batch.hpp"

#include <algorithm>
#include <iterator>
#include <map>

namespace serve {

/// Learns how much memory a model needs for inputs of each size. An engine cannot say beforehand.
class estimates {
public:
  /// A little over the need of the closest size that has been seen, in proportion.
  [[nodiscard]] std::size_t bytes_for(extent wanted) const {
    if (needs_.empty())
      return first_guess;
    auto closest = needs_.lower_bound(wanted);
    if (closest == needs_.end() ||
        (closest != needs_.begin() && closest->first.row_bytes != wanted.row_bytes &&
         std::prev(closest)->first.row_bytes == wanted.row_bytes))
      --closest;
    const double scaled =
        static_cast<double>(closest->second) * volume(wanted) / volume(closest->first);
    return static_cast<std::size_t>(std::clamp(scaled * headroom, least, most));
  }

  /// The need can depend on the values too, and a guess that is too low costs a second run. So a
  /// larger need fades slowly, unless it is so much larger that it would keep other batches out.
  void learn(extent seen, std::size_t needed_bytes) {
    if (needs_.size() == capacity) // Clients choose the sizes, so there is no end to them.
      needs_.erase(needs_.begin());
    std::size_t& known = needs_[seen];
    known = std::clamp(known - known / runs_to_fade, needed_bytes, most_excess * needed_bytes);
  }

private:
  static constexpr std::size_t first_guess = std::size_t{1} << 20;
  static constexpr std::size_t capacity = 4096;
  static constexpr std::size_t runs_to_fade = 1024;
  static constexpr std::size_t most_excess = 4;
  static constexpr double headroom = 1.0625;
  static constexpr double least = 4096;
  static constexpr double most = 0x1p60;

  static double volume(extent size) {
    return static_cast<double>(std::max(size.row_bytes, std::size_t{1}) * size.rows);
  }

  std::map<extent, std::size_t> needs_;
};

} // namespace serve
