#pragma once

#include "tests/doubles/sim/range_map.hpp"

#include <cstddef>
#include <memory>
#include <vector>

namespace troupe::sim {

/// The bytes behind every address, as queued work sees them. Host addresses are simply followed.
/// Device memory is a patchwork of runs, so filling or copying it allocates next to nothing.
class contents {
public:
  /// What device memory holds until it is written.
  static constexpr unsigned char garbage = 0xCD;

  void fill(range to, unsigned char byte);

  /// Either side may be host memory.
  /// @pre The two do not overlap.
  void copy(address to, range from);

  /// Whether none of it is garbage.
  [[nodiscard]] bool is_written(range where) const;

  /// Turns device memory back into garbage.
  void discard(range where) { runs_.erase(where); }

private:
  /// Uploaded bytes, which never change and may be shared, or else one byte repeated.
  struct run {
    std::shared_ptr<const std::vector<unsigned char>> bytes;
    address origin = 0; ///< Where the first of `bytes` would lie.
    unsigned char repeated = 0;
  };

  void upload(address to, range from);
  void download(address to, range from) const;
  void copy_runs(address to, range from);

  range_map<run> runs_;
};

} // namespace troupe::sim
