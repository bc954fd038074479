#include "segments.hpp"

#include <utility>

namespace troupe_torch {

std::vector<SegmentInfo> walk_segments(troupe_device* device, const std::set<void*>& left_out) {
  std::vector<troupe_block> blocks;
  const auto collect = [](const troupe_block* each, void* list) {
    static_cast<std::vector<troupe_block>*>(list)->push_back(*each);
  };
  troupe_stats now{};
  check(troupe_get_stats(device, &now, sizeof now));
  check(troupe_walk_blocks(device, collect, &blocks));

  std::vector<SegmentInfo> segments;
  const void* open_segment = nullptr;
  for (const troupe_block& each : blocks) {
    if (each.state == TROUPE_BLOCK_LIVE && left_out.contains(each.address)) {
      open_segment = nullptr;
      continue;
    }
    if (std::exchange(open_segment, each.segment) != each.segment) {
      SegmentInfo& begun = segments.emplace_back();
      begun.address = reinterpret_cast<std::size_t>(each.address);
      begun.stream = each.stream;
      begun.is_large = each.for_small_blocks == 0;
      begun.is_expandable = now.virtual_memory != 0;
    }
    SegmentInfo& segment = segments.back();
    caching::BlockInfo& block = segment.blocks.emplace_back();
    block.size = each.bytes;
    block.requested_size = each.requested_bytes;
    block.allocated = each.state == TROUPE_BLOCK_LIVE;
    block.active = each.state != TROUPE_BLOCK_CACHED;
    segment.total_size += each.bytes;
    segment.requested_size += each.requested_bytes;
    segment.allocated_size += block.allocated ? each.bytes : 0;
    segment.active_size += block.active ? each.bytes : 0;
  }
  return segments;
}

} // namespace troupe_torch
