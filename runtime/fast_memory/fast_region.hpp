#pragma once

#include "actors/heap/aliases.hpp"
#include "actors/shared/runtime_state.hpp"
#include "troupe/buffer.hpp"

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace troupe::detail {

struct planned_block;

/// One stream's fast memory, and the last block that lay on each byte of it. It trusts no plan: it
/// checks each claim against those blocks, so a wrong plan costs only speed.
///
/// The stream and the live blocks share it. Its mutable part is for whoever has it on loan.
class fast_region : public std::enable_shared_from_this<fast_region> {
public:
  /// `from_reaper` says that `memory` wraps a segment that the reaper took from the driver.
  fast_region(buffer memory, bool from_reaper, std::size_t library_bytes);
  fast_region(const fast_region&) = delete;
  fast_region& operator=(const fast_region&) = delete;

  /// The memory goes back once the work on its blocks has finished.
  ~fast_region();

  [[nodiscard]] extent whole() const noexcept { return *whole_; }
  [[nodiscard]] std::size_t plannable_bytes() const noexcept { return plannable_.size(); }

  /// For the stream's running task, whether or not it has the region on loan.
  [[nodiscard]] std::span<std::byte> library_share(const task_state& user);

  /// Expires when the region has gone and that work has finished.
  [[nodiscard]] std::weak_ptr<const extent> while_in_use() const noexcept { return whole_; }

  /// A block at `offset`, as if from `heap`. Null if a block there is live,
  /// or has work on it that the new owner could get ahead of. @pre It fits, and has some bytes.
  block* claim(std::size_t offset, std::size_t bytes, block_owner& heap);

  /// Whose bytes the blocks that have been claimed may hold from before.
  [[nodiscard]] const tenant_map& tenants() const noexcept { return tenants_; }

  /// Commands that finish after all work on the blocks that have been dropped.
  [[nodiscard]] std::vector<command_id> last_uses() const;

private:
  struct stretch {
    std::byte* end;
    std::shared_ptr<planned_block> owner;
  };

  void hand_over(extent range, std::shared_ptr<planned_block> owner);

  buffer memory_;
  buffer wrap_; // Of all of it, so that the program's wraps find `for_blocks_`.
  aliases for_blocks_;
  bool from_reaper_;
  std::shared_ptr<const extent> whole_;
  extent plannable_;
  std::span<std::byte> library_;
  std::map<std::byte*, stretch> stretches_; // By where they begin. No two overlap.
  tenant_map tenants_;
  tenant_tag library_tenants_;
};

} // namespace troupe::detail
