#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>

namespace troupe::sim {

/// A point in a stream: the moment when its first `count` operations have finished.
struct tick {
  std::size_t stream = 0;
  std::uint64_t count = 0;
};

/// The work that someone is sure to come after, as the latest such tick of each stream.
class vector_clock {
public:
  [[nodiscard]] bool covers(tick moment) const {
    const auto known = counts_.find(moment.stream);
    return moment.count <= (known == counts_.end() ? 0 : known->second);
  }

  void advance(tick moment) {
    std::uint64_t& count = counts_[moment.stream];
    count = std::max(count, moment.count);
  }

  void join(const vector_clock& other) {
    for (const auto& [stream, count] : other.counts_)
      advance({stream, count});
  }

  /// Drops what `other` covers.
  void subtract(const vector_clock& other) {
    std::erase_if(counts_, [&](const auto& it) { return other.covers({it.first, it.second}); });
  }

private:
  std::map<std::size_t, std::uint64_t> counts_;
};

} // namespace troupe::sim
