#pragma once

// What passes between the device actor and a mover.

#include "actors/heap/block.hpp"
#include "base/interval_set.hpp"
#include "troupe/error.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace troupe::detail {

class source_file;
struct region_block;

struct file_part {
  std::shared_ptr<const source_file> file;
  std::size_t offset = 0;
};

/// Where a buffer's bytes were saved, in order: all in pinned memory, or all in the spill file.
struct saved_copy {
  [[nodiscard]] bool empty() const noexcept { return pinned.empty() && spilled.empty(); }

  std::vector<block*> pinned;
  std::vector<interval> spilled;
};

/// One buffer on its way in or out. It comes in from `saved`, or else from `source`, or else as
/// zeros. The mover sets `failure`, and the `saved` of one that has gone out.
struct transfer {
  region_block* block = nullptr;
  extent memory;
  file_part source{};
  saved_copy saved{};
  std::optional<error> failure{};
};

} // namespace troupe::detail
