#pragma once

#include "actors/heap/block.hpp"

#include <memory>
#include <vector>

namespace troupe::detail {

/// The writes that the wraps of one range look at for a failure. Only live wraps and buffers own
/// them, so a failure counts as unread as soon as the last that could show it is dropped.
struct range_writes {
  wrap_writes own;
  wrap_writes by_later;
};

/// What all the wraps of one range of addresses share.
///
/// Of two ranges that overlap, only the later knows of the earlier, so no list changes while a
/// caller reads it. The later one's accesses wait for the earlier one's `own` history, and note
/// themselves in its `by_later`. Two ranges that only overlap the same third stay independent.
struct wrapped_range {
  access_history own;
  access_history by_later;
  access_history planned; ///< If it is a stream's fast memory, the work on the blocks in it.
  std::vector<std::shared_ptr<wrapped_range>> earlier; ///< Fixed while the range has a wrap.
  std::weak_ptr<range_writes> writes;                  ///< The device actor's.
};

/// The other ways to a wrapped block's memory.
struct aliases {
  /// One of troupe's own buffers there. A heap's records stay, so this can always be asked.
  struct owner {
    [[nodiscard]] bool is_live() const noexcept { return record->drops.get() == drops; }

    block* record;
    std::uint32_t drops;
  };

  std::shared_ptr<wrapped_range> range;
  std::vector<std::shared_ptr<range_writes>> writes; ///< Of `range`, and then of the earlier ones.
  std::shared_ptr<const void> listing; ///< Its last share takes the wrap out of the device's table.
  std::vector<owner> buffers;
  bool planned = false; ///< It is a block in fast memory, which is `range`, and no wrap.
};

/// Visits the block, and troupe's own that it lies in.
template <class Fn>
void for_each_block(block& touched, Fn visit) {
  visit(touched);
  if (touched.aliases != nullptr)
    for (const aliases::owner& each : touched.aliases->buffers)
      if (each.is_live())
        visit(*each.record);
}

} // namespace troupe::detail
