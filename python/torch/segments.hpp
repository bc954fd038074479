#pragma once

#include "c10_names.hpp"

#include <set>
#include <vector>

namespace troupe_torch {

/// troupe's memory on one GPU, by address, as PyTorch's snapshots show it. The blocks that start at
/// `left_out` are missing, and a segment is cut in two at each. `device` is not filled in.
std::vector<SegmentInfo> walk_segments(troupe_device* device, const std::set<void*>& left_out);

} // namespace troupe_torch
